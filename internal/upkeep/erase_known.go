package upkeep

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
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
	var byLane [bitpage.Lanes][]string
	var lanes bitpage.LaneSet
	for _, id := range ids {
		lane := bitpage.LaneOf(id)
		byLane[lane], lanes = append(byLane[lane], id), lanes|lane.Set()
	}
	// The erase's own fold leaves the users out, so its sweep would not find those who are only in the journal.
	if err := k.Fold(ctx, lanes); redisrun.StopsWork(err) {
		return err
	}
	// Apart from the erase, whose scripts may run twice and would then find their own work.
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
		if err := result.Scan(&found); redisrun.StopsWork(err) { // a bad key is for the erase to report
			return err
		}
		for _, id := range found {
			known(id)
		}
	}
	return k.erase(ctx, event, bridge, ids, known)
}
