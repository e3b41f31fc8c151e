package upkeep

import (
	_ "embed"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// job is one attempt at some work in one lane: a session whose scripts open with lua/job.lua.
type job struct {
	*Keeper
	lane    bitpage.Lane
	token   string
	session *store.Session
}

// jobReceiptTTL is far longer than any pause between two scripts of a job or a fold.
const jobReceiptTTL = 10 * time.Minute

func (k *Keeper) newJob(lane bitpage.Lane) *job {
	token := store.NewToken()
	return &job{Keeper: k, lane: lane, token: token, session: k.NewSession(lane, token, jobReceiptTTL)}
}

var (
	//go:embed lua/job.lua
	jobLua string
	//go:embed lua/announce.lua
	announceLua string
)

func jobScript(sources ...string) *redisrun.Script {
	opening := []string{store.ExpiryLua, store.SessionLua, store.EraseVersionLua, jobLua}
	return store.NewScript(append(opening, sources...)...)
}

// step returns the call of one step of a jobScript.
func (j *job) step(script *redisrun.Script, name string, keys []string, args ...any) redisrun.Call {
	return j.session.Call(script, keys, append([]any{name, j.token}, args...)...)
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
