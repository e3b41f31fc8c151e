package write

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// This file has Redis refuse a writer that has missed an erase or a loss. newCall guards each script that allocates,
// registers or writes, and takeErases lets them pass again. flush/erase.go gives the whole course of an erase.

//go:embed lua/writer.lua
var openingLua string

// newScript returns a script whose last source begins with openWriter().
func newScript(sources ...string) *redisrun.Script {
	opening := []string{store.VersionsLua, store.ExpiryLua, store.SessionLua, openingLua}
	return store.NewGrowingScript(append(opening, sources...)...)
}

// newCall starts the call of a script from newScript. Redis refuses it unless the lane is as the writer
// remembers it: with no new erase, the same epoch, all of the writer's earlier scripts, and the same ordinals.
func (w *Writer) newCall(script *redisrun.Script, lane bitpage.Lane) redisrun.Call {
	memory := &w.lanes[lane]
	noNewErase := store.GuardEraseVersion(memory.eraseVersion)
	if memory.epoch == "" {
		memory.session.SetGuards(noNewErase)
	} else {
		memory.session.SetGuards(noNewErase, store.GuardEpoch(memory.epoch))
	}
	w.scripts++
	token := w.found.Meta.Epoch + "." + w.process + "." + strconv.Itoa(w.scripts)
	return memory.session.Call(script, []string{w.store.Keys.Names(lane)}, memory.dictionaryVersions.String(), token)
}

var errEpochChanged = redisrun.Fail(redisrun.Stale, errors.New("the lane's epoch changed within a pipeline"))

// run runs calls from newCall, each in the lane at the same index.
// The replies that it returns start after the receipt and the epoch.
func (w *Writer) run(ctx context.Context, calls []redisrun.Call, lanes []bitpage.Lane) []redisrun.Result {
	sessions := make([]*store.Session, len(lanes))
	for i, lane := range lanes {
		sessions[i] = w.lanes[lane].session
	}
	results := w.store.RunInSessions(ctx, sessions, calls)
	for i, lane := range lanes {
		var epoch string
		results[i].Err = results[i].Take(&epoch)
		switch err := results[i].Err; {
		case err == nil:
			w.lanes[lane].noteAccepted(epoch)
		case redisrun.IsStale(err):
			w.inspected = false // the lane may be one that Sync would pass over as unused
		}
	}
	for i, lane := range lanes {
		if w.lanes[lane].epochChanged {
			results[i] = redisrun.Result{Err: errEpochChanged}
		}
	}
	return results
}

// noteAccepted follows a script that Redis has not refused.
func (m *laneMemory) noteAccepted(epoch string) {
	if m.epoch != "" && m.epoch != epoch {
		m.epochChanged = true
	}
	m.epoch = epoch
	// One script has found all the versions together, so the newest vouches for the others.
	if len(m.dictionaryVersions) > 1 {
		m.dictionaryVersions = store.DictionaryVersions{slices.MaxFunc(m.dictionaryVersions, store.ByCount)}
	}
}

const maxPastEraseVersions = 64

// takeErases hands the caller of Sync the erases that a lane has had, and lets the lane's scripts pass again.
func (m *laneMemory) takeErases(report store.LaneReport, result *SyncResult) {
	if report.EraseVersion == m.eraseVersion {
		return
	}
	result.Erased = true
	// A failover can bring back an earlier version, whose erases have been reported already.
	if !slices.Contains(m.pastEraseVersions, report.EraseVersion) {
		result.Erasures.Add(report)
	}

	tooMany := max(0, len(m.pastEraseVersions)-maxPastEraseVersions)
	m.pastEraseVersions = append(m.pastEraseVersions[tooMany:], m.eraseVersion)
	m.eraseVersion = report.EraseVersion
}

// erasesShouldWait is for how long Sync asks new erases to wait. Each erase makes this process sync before it
// can write, so a stream of them from a process that is closer to Redis would otherwise keep its marks out for good.
func (w *Writer) erasesShouldWait() time.Duration {
	const longest = 2 * time.Second
	if w.staleWrites < 2 {
		return 0
	}
	return min(longest, (w.attemptTook+10*time.Millisecond)<<min(w.staleWrites-1, 8))
}
