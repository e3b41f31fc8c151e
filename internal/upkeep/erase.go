package upkeep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	eraseScript         = redisrun.NewScript(store.Lua(luaFiles, "journal", "erase_stamp", "erase"))
	countErasingScript  = redisrun.NewScript(store.Lua(luaFiles, "count_erasing"))
	announceEraseScript = redisrun.NewScript(store.Lua(luaFiles, "announce_erase"))
)

// eraser is one attempt to erase one user, or to finish the erases of a lane.
type eraser struct {
	*Keeper
	lane    bitpage.Lane
	token   string
	receipt int64

	id     string // "" if the erases are those of others
	bridge Bridge // nil if there is none, or the ID is unknown
}

// Bridge is the keys of another service, from which users are erased too.
type Bridge interface {
	MinutesAt(now time.Time) []int64
	Clear(ctx context.Context, id string, minutes []int64) error
}

// clearBridge takes the user out of the given minutes, and of those whose keys may exist by any of the clocks.
func (e *eraser) clearBridge(ctx context.Context, minutes []int64, clocks ...time.Time) error {
	if e.bridge == nil {
		return nil
	}
	for _, now := range clocks {
		// One more at each end, for a key about to expire and a writer whose clock is ahead.
		minutes = slices.Concat(minutes, e.bridge.MinutesAt(now.Add(-time.Minute)), e.bridge.MinutesAt(now.Add(time.Minute)))
	}
	return e.bridge.Clear(ctx, e.id, slices.Compact(slices.Sorted(slices.Values(minutes))))
}

// Erase removes a valid ID from every page and from the dictionary, and from
// the bridge's keys unless bridge is nil. It logs the erase first, so that no
// writer can put the user back. After an error it is safe to call again.
func (k *Keeper) Erase(ctx context.Context, id string, bridge Bridge) (err error) {
	const attempts = 3
	for range attempts {
		e := &eraser{Keeper: k, lane: bitpage.LaneOf(id), token: store.NewToken(), id: id, bridge: bridge}
		if err = e.erase(ctx); redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return err
}

// FinishErasing completes the erases that were cut short, in each lane whatever happens in the others.
func (k *Keeper) FinishErasing(ctx context.Context) (err error) {
	var erasing bitpage.LaneSet
	calls := make([]redisrun.Call, bitpage.Lanes)
	for lane := range bitpage.Lanes {
		calls[lane] = countErasingScript.Call([]string{k.Keys.Erasing(lane)})
	}
	for lane, result := range k.Run(ctx, calls...) {
		var some bool
		if err = redisrun.Worst(err, result.Scan(&some)); some {
			erasing |= bitpage.Lane(lane).Set()
		}
	}
	return redisrun.Worst(err, k.finishErasing(ctx, erasing))
}

func (k *Keeper) finishErasing(ctx context.Context, lanes bitpage.LaneSet) (err error) {
	for lane := range lanes.All() {
		e := &eraser{Keeper: k, lane: lane, token: store.NewToken()}
		if laneErr := e.finishJobs(ctx); redisrun.CauseOf(laneErr) != redisrun.Stale { // or else another has, or the next round will
			err = redisrun.Worst(err, laneErr)
		}
	}
	return err
}

func (e *eraser) erase(ctx context.Context) error {
	found, err := e.Survey(ctx, false)
	if err != nil {
		return err
	}
	keys := []string{e.Keys.EraseLog(e.lane), e.Keys.Ordinals(e.lane), e.Keys.Erasing(e.lane)}
	if _, err := e.run(ctx, e.step("begin", keys, store.EraseLogMember(e.id, ""), e.id, !e.lane.HoldsNames(), found.JournalTTL(), int(found.Format))); err != nil {
		return err
	}

	// At once, before another process takes the bits in, and again at the end,
	// for a flush that was about to mirror them.
	if err := e.clearBridge(ctx, nil, e.Now(), found.RedisTime); err != nil {
		return err
	}
	if err = e.finishJobs(ctx); redisrun.StopsWork(err) {
		return err
	}
	announceErr := e.RunOne(ctx, announceEraseScript.Call([]string{e.Keys.Meta()}, e.token))
	if err := cmp.Or(err, announceErr, e.clearBridge(ctx, nil, e.Now(), found.RedisTime)); err != nil {
		return err
	}
	return e.Confirm(ctx, e.Keys.Receipt(e.lane, e.token), e.receipt)
}

// finishJobs erases the users that are set aside in the lane. An eraser of a
// small ID keeps to that one; a name's ordinal is known only as one of them all.
func (e *eraser) finishJobs(ctx context.Context) (damage error) {
	if err := e.Acquire(ctx, e.sweeps, 1); err != nil {
		return err
	}
	defer e.sweeps.Release(1)
	list, err := e.run(ctx, e.step("list", []string{e.Keys.Erasing(e.lane)}))
	if err != nil {
		return err
	}
	head, users := list[0][0], list[0][1:]
	if small, isSmall := ident.Small(e.id); isSmall {
		users = []int64{int64(small)}
	}
	// From here on the users are in pages alone, and in no unfolded record.
	if head > 0 {
		// A damaged sheet is for the sweep to report, if it can hold the user.
		if err := e.Fold(ctx, e.lane.Set()); redisrun.StopsWork(err) {
			return err
		}
	}
	keys := []string{e.Keys.Erasing(e.lane), e.Keys.Journal(e.lane), e.Keys.Names(e.lane)}
	for _, user := range users {
		err := e.sweep(ctx, bitpage.BitIn(e.lane, uint32(user)))
		// A job that waited for a damaged key to be mended would hide a small ID's later marks too.
		if err == nil || (!e.lane.HoldsNames() && redisrun.CauseOf(err) == redisrun.BadKey) {
			_, finishErr := e.run(ctx, e.step("finish", keys, user, head))
			err = redisrun.Worst(err, finishErr)
		}
		if damage = redisrun.Worst(damage, err); redisrun.StopsWork(damage) {
			break
		}
	}
	return damage
}

// step returns the call of one step of lua/erase.lua.
func (e *eraser) step(name string, keys []string, args ...any) redisrun.Call {
	k := e.Keys
	return eraseScript.Call(append([]string{k.State(e.lane), k.Receipt(e.lane, e.token)}, keys...), append([]any{name, e.receipt, e.token}, args...)...)
}

// run returns each step's result. A receipt that is handed out twice shows a failover between them.
func (e *eraser) run(ctx context.Context, steps ...redisrun.Call) ([][]int64, error) {
	numbers, seen := make([][]int64, len(steps)), map[int64]bool{}
	for i, result := range e.Run(ctx, steps...) {
		var receipt int64
		if err := result.Scan(&receipt, &numbers[i]); err != nil {
			return nil, err
		}
		if seen[receipt] {
			return nil, redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))
		}
		seen[receipt], e.receipt = true, max(e.receipt, receipt)
	}
	return numbers, nil
}
