package upkeep

import (
	"context"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var erasedBeforeScript = redisrun.NewScript(store.Lua(luaFiles, "erased_before"))

// EraseAndTell is Erase, and calls known at least once with each ID that had marks in Redis or was erased before.
func (k *Keeper) EraseAndTell(ctx context.Context, event string, bridge Bridge, ids []string, known func(id string)) error {
	ids = byPage(ids)
	if err := k.checkRoom(ctx, event, ids); err != nil {
		return err
	}
	// The erase's own fold leaves the users out, so its sweep would not find those who are only in the journal.
	_, lanes := idsByLane(ids)
	countErr := redisrun.Worst(k.Fold(ctx, lanes), k.findListed(ctx, event, ids, known))
	// A lane that cannot be counted does not keep the users in the others.
	if err := k.erase(ctx, event, bridge, ids, known); err != nil || !redisrun.StopsWork(countErr) {
		return err
	}
	return countErr
}

// findListed calls listed with each ID that is in the erase log, or that an erase from all events would take out of the dictionary.
// It is apart from the erase, whose scripts may run twice and would then find their own work.
func (k *Keeper) findListed(ctx context.Context, event string, ids []string, listed func(id string)) (err error) {
	byLane, lanes := idsByLane(ids)
	var calls []redisrun.Call
	for lane := range lanes.All() {
		for some := range redisrun.Split(byLane[lane], eraseLoad(event)) {
			c := erasedBeforeScript.Call([]string{k.Keys.State(lane), k.Keys.EraseLog(lane), k.Keys.Ordinals(lane)}, event == "" && lane.HoldsNames())
			c.Args = appendErases(c.Args, event, some)
			calls = append(calls, c)
		}
	}
	for _, result := range k.Run(ctx, calls...) {
		var found []string
		err = redisrun.Worst(err, result.Scan(&found))
		for _, id := range found {
			listed(id)
		}
	}
	return err
}
