package upkeep

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var unfinishedScript = redisrun.NewScript(store.Lua(luaFiles, "unfinished"))

// jobLease is for how long an erase or a drop is left to the process that has taken it on. It only saves work.
const jobLease = 15 * time.Second

// ErrNotYet is a chore that has to wait for another process, and is due again in a few seconds.
var ErrNotYet = errors.New("another process is at work")

// FinishErasing returns nil once every erase and drop that had begun is complete, whoever began it.
func (k *Keeper) FinishErasing(ctx context.Context) error {
	for conflicts := range redisrun.MaxConflicts {
		redisrun.BackOff(ctx, conflicts)
		if err := k.finishJobs(ctx, 0); !errors.Is(err, ErrNotYet) {
			return err
		}
	}
	return redisrun.Advise(redisrun.Conflict, "other processes keep erasing users: try again once they are done", ErrNotYet)
}

// finishJobs completes the erases and the drop that were cut short, each whatever becomes
// of the others. It leaves those that a process has taken on within the lease.
func (k *Keeper) finishJobs(ctx context.Context, lease time.Duration) error {
	found, err := k.Survey(ctx, false)
	if err != nil {
		return err
	}
	var lanes []bitpage.Lane
	var calls []redisrun.Call
	for lane := range found.UsedLanes().All() {
		lanes, calls = append(lanes, lane), append(calls, unfinishedScript.Call([]string{k.Keys.State(lane), k.Keys.Erasing(lane), k.Keys.ErasingFrom(lane)}))
	}
	var waiting error
	finish := func(age time.Duration, work func() error) {
		if age < lease {
			waiting = ErrNotYet
		} else if workErr := work(); redisrun.CauseOf(workErr) == redisrun.Stale { // another has taken it over
			waiting = ErrNotYet
		} else {
			err = redisrun.Worst(err, workErr)
		}
	}
	for i, result := range k.Run(ctx, calls...) {
		var some bool
		var seconds int64
		if err = redisrun.Worst(err, result.Scan(&some, &seconds)); some {
			finish(time.Duration(seconds)*time.Second, func() error { return k.finishErases(ctx, lanes[i]) })
		}
	}
	if d, underWay := parseDrop(found.Meta["dropping"]); underWay {
		finish(found.RedisTime.Sub(time.UnixMicro(d.number)).Abs(), func() error { return k.completeDrop(ctx, &found, d, k.newJob(bitpage.MetaLane)) })
	}
	if err != nil {
		return err
	}
	return waiting
}

// finishErases stops as soon as another process begins or ends an erase in the
// lane: once a user's job has ended, their marks are new ones.
func (k *Keeper) finishErases(ctx context.Context, lane bitpage.Lane) error {
	e := &eraser{job: k.newJob(lane)}
	byEvent, err := e.list(ctx, true)
	e.fenceOn("eraser", e.token)
	for e.event, e.users = range byEvent {
		if redisrun.StopsWork(err) {
			return err
		}
		places, eventErr := k.Inventory(ctx, e.event)
		if e.addPagesTo(places); eventErr == nil {
			eventErr = e.sweep(ctx, places)
		}
		err = redisrun.Worst(err, eventErr)
	}
	return redisrun.Worst(err, k.announceErase(ctx))
}
