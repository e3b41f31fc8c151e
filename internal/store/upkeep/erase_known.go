package upkeep

import (
	"context"
	_ "embed"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/erased_before.lua
	erasedBeforeLua string
	//go:embed lua/never_marked.lua
	neverMarkedLua string

	erasedBeforeScript = store.NewScript(erasedBeforeLua)
	neverMarkedScript  = store.NewGrowingScript(neverMarkedLua)
)

// A lane notes up to so many users without marks, until so long after the last was added.
const (
	maxNeverMarked  = 200_000
	keepNeverMarked = 7 * 24 * time.Hour
)

// EraseAndTell is Erase, and adds to known each ID that had marks in Redis, now or at an earlier erase.
func (k *Keeper) EraseAndTell(ctx context.Context, event string, bridge Bridge, ids []string, known map[string]bool) error {
	ids = byPage(ids)
	if err := k.checkRoom(ctx, event, ids); err != nil {
		return err
	}
	// The erase's own fold leaves the users out, so its sweep would not find those who are only in the journal.
	_, lanes := idsByLane(ids)
	foldErr := k.Fold(ctx, lanes)
	listed, _, listErr := k.findListed(ctx, event, ids)
	for _, id := range listed {
		known[id] = true
	}
	// A lane that cannot be counted does not keep the users in the others.
	if err := k.erase(ctx, event, bridge, ids, func(id string) { known[id] = true }); err != nil {
		return err
	}
	if countErr := redisrun.Worst(foldErr, listErr); redisrun.StopsWork(countErr) {
		return countErr
	}
	k.noteNeverMarked(ctx, event, ids, known)
	return nil
}

// findListed returns as known the IDs that were erased before, or that an erase from all events would take out of the
// dictionary. Those that are in the erase log although they never had marks are unknown.
// It is apart from the erase, whose scripts may run twice and would then find their own work.
func (k *Keeper) findListed(ctx context.Context, event string, ids []string) (known, unknown []string, err error) {
	byLane, lanes := idsByLane(ids)
	var calls []redisrun.Call
	for lane := range lanes.All() {
		keys := []string{k.Keys.State(lane), k.Keys.EraseLog(lane), k.Keys.Ordinals(lane), k.Keys.NeverMarked(lane)}
		for some := range redisrun.Split(byLane[lane], eraseLoad(event)) {
			c := erasedBeforeScript.Call(keys, event == "" && lane.HoldsNames())
			c.Args = appendErases(c.Args, event, some)
			calls = append(calls, c)
		}
	}
	for _, result := range k.Redis.Run(ctx, calls...) {
		var someKnown, someUnknown []string
		err = redisrun.Worst(err, result.Scan(&someKnown, &someUnknown))
		known, unknown = append(known, someKnown...), append(unknown, someUnknown...)
	}
	return known, unknown, err
}

// noteNeverMarked keeps a misspelt ID from passing for an erased user when the erase is repeated. The erase log
// has to hold it either way, since its marks may be pending elsewhere. Only a count depends on this, so it may fail.
func (k *Keeper) noteNeverMarked(ctx context.Context, event string, ids []string, known map[string]bool) {
	if unknown := len(ids) - len(known); unknown > fewErases {
		room, isLimited, err := k.roomForErases(ctx)
		if err != nil || (isLimited && int64(unknown*(logEntryBytes+len(event))) > room) {
			return
		}
	}
	byLane, lanes := idsByLane(ids)
	var calls []redisrun.Call
	for lane := range lanes.All() {
		for some := range redisrun.Split(byLane[lane], eraseLoad(event)) {
			c := neverMarkedScript.Call([]string{k.Keys.NeverMarked(lane)}, int(keepNeverMarked.Seconds()), maxNeverMarked)
			for _, id := range some {
				c.Args = append(c.Args, store.EraseLogMember(id, event), !known[id])
			}
			calls = append(calls, c)
		}
	}
	k.Redis.Run(ctx, calls...)
}
