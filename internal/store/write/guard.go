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

//go:embed lua/writer.lua
var openingLua string

// newScript returns a script that begins with openWriter.
func newScript(sources ...string) *redisrun.Script {
	opening := []string{store.VersionsLua, store.ExpiryLua, store.SessionLua, openingLua}
	return store.NewGrowingScript(append(opening, sources...)...)
}

// newCall starts the call of a script from newScript.
func (w *Writer) newCall(script *redisrun.Script, lane bitpage.Lane) redisrun.Call {
	memory := &w.lanes[lane]
	if memory.epoch == "" {
		memory.session.SetGuards(store.GuardEraseVersion(memory.eraseVersion))
	} else {
		memory.session.SetGuards(store.GuardEraseVersion(memory.eraseVersion), store.GuardEpoch(memory.epoch))
	}
	w.scripts++
	token := w.found.Meta.Epoch + "." + w.process + "." + strconv.Itoa(w.scripts)
	return memory.session.Call(script, []string{w.store.Keys.Names(lane)}, memory.dictionaryVersions.String(), token)
}

// run runs calls from newCall, one lane given for each. The replies that it returns start after the receipt and the epoch.
func (w *Writer) run(ctx context.Context, calls []redisrun.Call, lanes []bitpage.Lane) []redisrun.Result {
	sessions := make([]*store.Session, len(lanes))
	for i, lane := range lanes {
		sessions[i] = w.lanes[lane].session
	}
	results := w.store.RunInSessions(ctx, sessions, calls)
	for i, lane := range lanes {
		var epoch string
		if err := results[i].Take(&epoch); err != nil {
			results[i].Err = err
			// The lane may be one that Sync passes over as unused.
			w.inspected = w.inspected && redisrun.CauseOf(err) != redisrun.Stale
			continue
		}
		memory := &w.lanes[lane]
		if memory.epoch != "" && memory.epoch != epoch {
			memory.epochChanged = true
		}
		memory.epoch = epoch
		if len(memory.dictionaryVersions) > 1 { // every proof was checked in one script, so checking the newest is enough
			memory.dictionaryVersions = store.DictionaryVersions{slices.MaxFunc(memory.dictionaryVersions, store.ByCount)}
		}
	}
	for i, lane := range lanes {
		if w.lanes[lane].epochChanged {
			results[i] = redisrun.Result{Err: redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))}
		}
	}
	return results
}

// erasesShouldWait is for how long new erases should wait. Each one makes this process catch up before it can write,
// so a stream of them from a process that is closer to Redis would otherwise keep its marks out for good.
func (w *Writer) erasesShouldWait() time.Duration {
	const longest = 2 * time.Second
	if w.staleWrites < 2 {
		return 0
	}
	return min(longest, (w.attemptTook+10*time.Millisecond)<<min(w.staleWrites-1, 8))
}
