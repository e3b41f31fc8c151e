package admin

import (
	"context"
	_ "embed"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// An erase can say how many of its users were known, so that a caller notices IDs that are spelt wrongly.
// Nothing but that count depends on this file.

var (
	//go:embed lua/erased_before.lua
	erasedBeforeLua string
	//go:embed lua/never_marked.lua
	neverMarkedLua string

	erasedBeforeScript = store.NewScript(erasedBeforeLua)
	neverMarkedScript  = store.NewGrowingScript(neverMarkedLua)
)

// EraseAndTell is Erase, and adds to known each ID that had marks in Redis, at this erase or at an earlier one.
// Once known is complete, the caller passes it to NoteNeverMarked.
func (a *Admin) EraseAndTell(
	ctx context.Context, event string, bridge Bridge, ids []string, known map[string]bool,
) error {
	ids = distinctByPage(ids)
	if err := a.checkRoom(ctx, event, ids); err != nil {
		return err
	}
	var lanes bitpage.LaneSet
	for _, id := range ids {
		lanes |= bitpage.LaneOf(id).Set()
	}
	// The erase's own fold leaves the users out, so its sweep would not find those who are only in the journal.
	foldErr := a.compactor.Fold(ctx, lanes)
	listed, _, listErr := a.findListed(ctx, event, ids)
	for _, id := range listed {
		known[id] = true
	}
	// Those two errors are reported after the erase, so that a lane that cannot be counted keeps nobody in the others.
	if err := a.eraseInPasses(ctx, event, bridge, ids, func(id string) { known[id] = true }); err != nil {
		return err
	}
	if err := redisrun.Worst(foldErr, listErr); redisrun.StopsWork(err) {
		return err
	}
	return nil
}

// findListed looks for IDs in the erase log and the dictionary. As known it returns those that were erased before, or
// that an erase from all events would take out of the dictionary. As neverMarked it returns the others in the log.
//
// This is no part of the erase's own scripts, since those may run twice and would then find their own work.
func (a *Admin) findListed(ctx context.Context, event string, ids []string) (known, neverMarked []string, err error) {
	keys := a.store.Keys
	var calls []redisrun.Call
	for lane, some := range store.SplitByLane(ids, bitpage.LaneOf, eraseLoad(event)) {
		ordinalCounts := event == "" && lane.HoldsNames()
		call := erasedBeforeScript.Call(
			[]string{keys.State(lane), keys.EraseLog(lane), keys.Ordinals(lane), keys.NeverMarked(lane)},
			ordinalCounts)
		call.Args = appendErases(call.Args, event, some)
		calls = append(calls, call)
	}
	for _, result := range a.store.Redis.Run(ctx, calls...) {
		var someKnown, someNeverMarked []string
		err = redisrun.Worst(err, result.Scan(&someKnown, &someNeverMarked))
		known = append(known, someKnown...)
		neverMarked = append(neverMarked, someNeverMarked...)
	}
	return known, neverMarked, err
}

// NoteNeverMarked keeps a misspelt ID from passing for an erased user when the erase is repeated. The erase log
// has to hold the ID either way, since its marks may be pending elsewhere. Only a count depends on this, so it may fail.
func (a *Admin) NoteNeverMarked(ctx context.Context, event string, ids []string, known map[string]bool) {
	ids = distinctByPage(ids)
	// A lane notes so many users at most, until so long after the last was added.
	const mostUsers, ttl = 200_000, 7 * 24 * time.Hour
	if unknown := len(ids) - len(known); unknown > fewErases {
		room, isLimited, err := a.roomForErases(ctx)
		if err != nil || (isLimited && logBytes(unknown, event) > room) {
			return
		}
	}
	var calls []redisrun.Call
	for lane, some := range store.SplitByLane(ids, bitpage.LaneOf, eraseLoad(event)) {
		call := neverMarkedScript.Call([]string{a.store.Keys.NeverMarked(lane)}, int(ttl.Seconds()), mostUsers)
		for _, id := range some {
			call.Args = append(call.Args, store.EraseLogMember(id, event), !known[id])
		}
		calls = append(calls, call)
	}
	a.store.Redis.Run(ctx, calls...)
}
