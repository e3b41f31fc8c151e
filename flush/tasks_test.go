package flush

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"
)

func TestATaskRunsOnceAPeriodWhateverBecomesOfTheOthers(t *testing.T) {
	var failures, runs atomic.Int64
	tasks := []Task{
		{Every: time.Hour, Failure: "it is broken", Run: func(context.Context) error { failures.Add(1); return errors.New("broken") }},
		{Every: time.Minute, Failure: "it cannot be", Run: func(context.Context) error { runs.Add(1); return nil }},
	}
	runWith(t, Config{Interval: time.Second, Tasks: tasks}, 1<<20, func(t *testing.T, r *rig) {
		r.pass(3 * time.Minute)
		// At the start, and then half a minute into each minute, when the one before has closed.
		if want := int64(3 * time.Minute / taskTick); runs.Load() != 4 || failures.Load() != want {
			t.Errorf("%d runs and %d failures, want 4 and %d", runs.Load(), failures.Load(), want)
		}
		r.wantLogged("it is broken", 1)
	})
}
