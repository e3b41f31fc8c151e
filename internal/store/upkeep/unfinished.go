package upkeep

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/unfinished.lua
	unfinishedLua string

	unfinishedScript = store.NewScript(unfinishedLua)
)

// jobLease is for how long an erase or a drop is left to the process that has taken it on. It only saves work.
const jobLease = 15 * time.Second

// ErrNotYet is a chore that has to wait for another process, and is due again in a few seconds.
var ErrNotYet = errors.New("another process is at work")

// FinishErasing returns nil once every erase and drop that had begun is complete, whoever began it.
func (k *Keeper) FinishErasing(ctx context.Context) error {
	return untilCurrent(func() error { return k.finishJobs(ctx, 0) })
}

// finishJobs completes the erases and the drop that were cut short, each whatever becomes
// of the others. It leaves those that a process has taken on within the lease.
func (k *Keeper) finishJobs(ctx context.Context, lease time.Duration) error {
	found, err := k.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	var lanes []bitpage.Lane
	var calls []redisrun.Call
	for lane := range found.Meta.UsedLanes().All() {
		lanes, calls = append(lanes, lane), append(calls, unfinishedScript.Call([]string{k.Keys.State(lane), k.Keys.Erasing(lane), k.Keys.ErasingFrom(lane)}))
	}
	var waiting error
	finish := func(age time.Duration, work func() error) {
		if age < lease {
			waiting = ErrNotYet
		} else {
			err = redisrun.Worst(err, work())
		}
	}
	for i, result := range k.Redis.Run(ctx, calls...) {
		var some bool
		var seconds int64
		if err = redisrun.Worst(err, result.Scan(&some, &seconds)); some {
			finish(time.Duration(seconds)*time.Second, func() error { return k.finishErases(ctx, lanes[i]) })
		}
	}
	if d := found.Meta.Drop; found.Meta.IsDropping {
		finish(found.RedisTime.Sub(time.UnixMicro(d.Number)).Abs(), func() error { return k.completeDrop(ctx, &found, d, k.newJob(bitpage.MetaLane)) })
	}
	if err != nil {
		return err
	}
	return waiting
}

// finishErases sweeps for the erases that the lane has now. Where others end some of them first, it goes on with the rest.
func (k *Keeper) finishErases(ctx context.Context, lane bitpage.Lane) (err error) {
	var todo map[string]bitpage.Pages
	for range redisrun.MaxConflicts {
		e := &eraser{job: k.newJob(lane)}
		unfinished, listErr := e.list(ctx, true)
		if listErr != nil {
			return listErr
		} else if todo == nil {
			todo = unfinished
		}
		err = nil
		for event, users := range todo {
			if e.event, e.users = event, common(users, unfinished[event]); len(e.users) > 0 && !redisrun.StopsWork(err) {
				err = redisrun.Worst(err, e.sweepForOthers(ctx))
			}
		}
		if redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return redisrun.Worst(err, k.announceErase(ctx))
}

func (e *eraser) sweepForOthers(ctx context.Context) error {
	places, err := e.Inventory(ctx, e.event)
	if err != nil {
		return err
	}
	e.addPagesTo(places)
	return e.sweep(ctx, places)
}

func common(a, b bitpage.Pages) bitpage.Pages {
	both := bitpage.Pages{}
	for page, users := range a {
		if b[page] != nil && users.Intersects(b[page]) {
			both[page] = roaring.And(users, b[page])
		}
	}
	return both
}
