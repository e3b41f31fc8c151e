package admin

import (
	_ "embed"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Every operation works in each lane by itself, as named steps of one script that run in one session.
// This file has what they share for that.

var (
	//go:embed lua/lane.lua
	laneLua string
	//go:embed lua/announce.lua
	announceLua string
)

// newStepScript returns a script that opens with lua/lane.lua.
func newStepScript(sources ...string) *redisrun.Script {
	opening := []string{store.ExpiryLua, store.SessionLua, store.EraseVersionLua, laneLua}
	return store.NewScript(append(opening, sources...)...)
}

// stepCall starts the call of one step of a script from newStepScript.
func stepCall(session *store.Session, script *redisrun.Script, step string, keys []string, args ...any) redisrun.Call {
	return session.Call(script, keys, append([]any{step, session.Token()}, args...)...)
}

// newSession returns the session for one attempt at an operation in one lane.
func newSession(s *store.Store, lane bitpage.Lane) *store.Session {
	const receiptTTL = 10 * time.Minute // far longer than any pause between two steps
	return s.NewSession(lane, store.NewToken(), receiptTTL)
}

// afterFailover starts an operation again when its session has shown that Redis has lost some of its steps.
var afterFailover = redisrun.Retry{Attempts: 3, If: redisrun.IsStale}

// laneErrors is the worst error that an operation has met in each lane.
type laneErrors [bitpage.Lanes]error

// runEach calls work for each of the lanes, a few at a time, and notes its errors.
// It skips the lanes that have met an error worse than a bad key.
func (errs *laneErrors) runEach(lanes bitpage.LaneSet, work func(bitpage.Lane) error) {
	const lanesAtOnce = 3 // which bounds the memory that an operation takes, here and in Redis
	var group errgroup.Group
	group.SetLimit(lanesAtOnce)
	for lane := range errs.notStopped(lanes).All() {
		group.Go(func() error {
			errs[lane] = redisrun.Worst(errs[lane], work(lane))
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
}

// add notes an error that concerns all the lanes. It does nothing if err is nil.
func (errs *laneErrors) add(lanes bitpage.LaneSet, err error) {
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

// withoutError returns those of the lanes that have met no error at all.
func (errs *laneErrors) withoutError(lanes bitpage.LaneSet) (kept bitpage.LaneSet) {
	for lane := range lanes.All() {
		if errs[lane] == nil {
			kept |= lane.Set()
		}
	}
	return kept
}

// notStopped returns those of the lanes that have met nothing worse than a bad key.
func (errs *laneErrors) notStopped(lanes bitpage.LaneSet) (kept bitpage.LaneSet) {
	for lane := range lanes.All() {
		if !redisrun.StopsWork(errs[lane]) {
			kept |= lane.Set()
		}
	}
	return kept
}
