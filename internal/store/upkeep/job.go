package upkeep

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// job is one attempt at some work in one lane, in steps that lua/job.lua runs.
type job struct {
	*Keeper
	lane    bitpage.Lane
	token   string
	receipt int64
	// fence, once it is set, fails each step with redisrun.Stale unless the lane's state still has the value.
	fence struct{ field, value string }
}

func (k *Keeper) newJob(lane bitpage.Lane) *job {
	return &job{Keeper: k, lane: lane, token: store.NewToken()}
}

func jobScript(files ...string) *redisrun.Script {
	return redisrun.NewScript(store.Lua(luaFiles, append([]string{"journal", "expiry", "erase_stamp", "job"}, files...)...))
}

func (j *job) fenceOn(field, value string) { j.fence.field, j.fence.value = field, value }

// step returns the call of one step of a jobScript.
func (j *job) step(script *redisrun.Script, name string, keys []string, args ...any) redisrun.Call {
	keys = append([]string{j.Keys.State(j.lane), j.Keys.Receipt(j.lane, j.token), j.Keys.Expiry(j.lane)}, keys...)
	return script.Call(keys, append([]any{name, j.receipt, j.token, j.fence.field, j.fence.value}, args...)...)
}

// run returns each step's results. A receipt that is handed out twice shows a failover between them.
func (j *job) run(ctx context.Context, steps ...redisrun.Call) ([]redisrun.Result, error) {
	results, seen := j.Redis.Run(ctx, steps...), map[int64]bool{}
	for i := range results {
		var receipt int64
		if err := results[i].Take(&receipt); err != nil {
			return nil, err
		}
		if seen[receipt] {
			return nil, redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))
		}
		seen[receipt], j.receipt = true, max(j.receipt, receipt)
	}
	return results, nil
}

func (j *job) runOne(ctx context.Context, step redisrun.Call, into ...any) error {
	results, err := j.run(ctx, step)
	if err != nil {
		return err
	}
	return results[0].Scan(into...)
}

// confirm ends the job once its steps have reached a replica, if there is one.
func (j *job) confirm(ctx context.Context) error {
	return j.Redis.Confirm(ctx, j.Keys.Receipt(j.lane, j.token), j.receipt)
}

// lanesAtOnce bounds the memory that a job in many lanes takes, here and in Redis.
const lanesAtOnce = 3

// laneErrors is how a job has gone in each lane.
type laneErrors [bitpage.Lanes]error

// each does the next part of the job in those of the lanes where nothing has stopped it.
func (errs *laneErrors) each(lanes bitpage.LaneSet, do func(bitpage.Lane) error) {
	var group errgroup.Group
	group.SetLimit(lanesAtOnce)
	for lane := range lanes.All() {
		if !redisrun.StopsWork(errs[lane]) {
			group.Go(func() error {
				errs[lane] = redisrun.Worst(errs[lane], do(lane))
				return nil
			})
		}
	}
	_ = group.Wait() // the errors are in errs
}

// fail gives the lanes an error that concerns them all, unless it is nil.
func (errs *laneErrors) fail(lanes bitpage.LaneSet, err error) {
	for lane := range lanes.All() {
		errs[lane] = redisrun.Worst(errs[lane], err)
	}
}

func (errs *laneErrors) worst(lanes bitpage.LaneSet) (err error) {
	for lane := range lanes.All() {
		err = redisrun.Worst(err, errs[lane])
	}
	return err
}

// attempts is how often a job starts over after a failover.
const attempts = 3

func untilCurrent(attempt func() error) (err error) {
	for range attempts {
		if err = attempt(); redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return err
}

// unharmed returns those of the lanes that have had no error.
func (errs *laneErrors) unharmed(lanes bitpage.LaneSet) bitpage.LaneSet {
	for lane := range lanes.All() {
		if errs[lane] != nil {
			lanes &^= lane.Set()
		}
	}
	return lanes
}
