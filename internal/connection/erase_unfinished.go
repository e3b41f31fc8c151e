package connection

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// An erase is unfinished if it is in the erase log and has not reached connections: it was cut short, or its process
// knows no connections or may not change them. Its users may have connected again since, so the time of each join is
// compared with that of the erase. Both are taken from Redis's clock, since a converted time is off by a round trip.

var (
	//go:embed lua/erase_read_log.lua
	eraseReadLogLua string
	//go:embed lua/erase_not_done.lua
	eraseNotDoneLua string
	//go:embed lua/erase_checked.lua
	eraseCheckedLua string

	eraseReadLogScript = store.NewScript(store.EraseLogLua, eraseReadLogLua)
	eraseNotDoneScript = redisrun.NewScript(eraseNotDoneLua)
	eraseCheckedScript = redisrun.NewScript(eraseCheckedLua)
)

// clockSkew is how far the clocks of a cluster's shards may differ without an erase being missed.
const clockSkew = 5 * time.Second

// FinishOthers ends the connections of unfinished erases. It asks Redis only at the process's start and after
// it has heard of an erase. It fails with [store.ErrNotYet] if it has left any to another process.
func (e *Eraser) FinishOthers(ctx context.Context) error {
	heard := e.latestHeard().number
	if e.finishedAsOf.Load() == heard {
		return nil
	}
	state, unfinished, err := e.readUnfinished(ctx)
	if err == nil && state.exists && state.mayChange {
		err = e.finish(ctx, unfinished, state.now.Add(-e.patience))
	}
	if err == nil {
		e.finishedAsOf.Store(heard)
	}
	return err
}

// finish ends the connections of the erases up to a time.
func (e *Eraser) finish(ctx context.Context, unfinished []store.EraseLogEntry, until time.Time) error {
	due := slices.DeleteFunc(slices.Clone(unfinished), func(entry store.EraseLogEntry) bool {
		return entry.Score > until.UnixMicro()
	})
	if len(due) > 0 {
		// This reads every connection, which is work for one process.
		stop, err := e.store.HoldLease(ctx, store.ConnectionErasesLease)
		if err != nil {
			return err
		}
		defer stop()
		if err := e.end(ctx, erasureOf(due, until)); err != nil {
			return err
		}
	}

	keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectionErases()}
	call := eraseCheckedScript.Call(keys, until.UnixMicro(), until.Add(-2*clockSkew).UnixMicro())
	if err := e.store.Redis.RunOne(ctx, call); err != nil {
		return err
	}
	if len(due) < len(unfinished) {
		return store.ErrNotYet
	}
	return nil
}

func erasureOf(entries []store.EraseLogEntry, asOf time.Time) erasure {
	erasures := erasuresOf(entries)
	erased := erasure{
		concerns: func(pair Pair) bool { return !erasures.Latest(pair.Event, pair.User).IsZero() },
		ends:     func(held Held) bool { return joinedBefore(held, &erasures) },
		asOf:     asOf,
	}
	for _, entry := range entries {
		erased.members = append(erased.members, entry.Member)
	}
	return erased
}

// erasuresOf keeps the times on Redis's clock.
func erasuresOf(entries []store.EraseLogEntry) (erasures store.Erasures) {
	for _, entry := range entries {
		erasures.Note(entry.Lane, entry.Member, time.UnixMicro(entry.Score))
	}
	return erasures
}

// joinedBefore reports whether a pair was erased after its latest join.
func joinedBefore(held Held, erasures *store.Erasures) bool {
	return erasures.Concerns(held.Event) && held.Since.UnixMilli() < erasures.Latest(held.Event, held.User).UnixMilli()
}

// readUnfinished returns no erases if the process can do nothing about them.
func (e *Eraser) readUnfinished(ctx context.Context) (eraseState, []store.EraseLogEntry, error) {
	state, err := e.readState(ctx)
	if err != nil || !state.exists || !state.mayChange {
		return state, nil, err
	}
	// A session that still exists has had a call within its ttl, and whoever served that has looked at the log.
	since := state.now.Add(-maxSessionTTL - time.Hour)
	if state.checked.After(since) && !state.checked.After(state.now) {
		since = state.checked.Add(-clockSkew)
	}
	logged, err := e.readLogs(ctx, since)
	if err != nil {
		return state, nil, err
	}
	unfinished, err := e.withoutDone(ctx, logged)
	return state, unfinished, err
}

func (e *Eraser) readLogs(ctx context.Context, since time.Time) (logged []store.EraseLogEntry, err error) {
	after := slices.Repeat([]int64{since.UnixMicro()}, int(bitpage.Lanes))
	run := func(lanes []bitpage.Lane) []redisrun.Result {
		calls := make([]redisrun.Call, len(lanes))
		for i, lane := range lanes {
			keys := []string{e.store.Keys.State(lane), e.store.Keys.EraseLog(lane)}
			calls[i] = eraseReadLogScript.Call(keys, after[lane], scriptMembers)
		}
		return e.store.Redis.Run(ctx, calls...)
	}
	take := func(lane bitpage.Lane, entries []store.EraseLogEntry, rest redisrun.Result) error {
		if len(entries) > 0 {
			after[lane] = entries[len(entries)-1].Score
		}
		logged = append(logged, entries...)
		return rest.Err
	}
	err = store.ReadEraseLogs(slices.Collect(bitpage.AllLanes.All()), run, take)
	return logged, err
}

func (e *Eraser) withoutDone(ctx context.Context, logged []store.EraseLogEntry) (rest []store.EraseLogEntry, err error) {
	keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectionErases()}
	for entries := range slices.Chunk(logged, scriptMembers) {
		call := eraseNotDoneScript.Call(keys)
		for _, entry := range entries {
			call.Args = append(call.Args, entry.Member, entry.Score)
		}
		var positions []int64
		if err := e.store.Redis.RunOne(ctx, call, &positions); err != nil {
			return nil, err
		}
		for _, position := range positions {
			rest = append(rest, entries[position])
		}
	}
	return rest, nil
}
