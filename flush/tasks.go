package flush

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// taskTick is how soon a task that is due, or has failed, is run.
const taskTick = 5 * time.Second

// Task is background work that is due once in each period.
type Task struct {
	// Every is the length of the period, or 0 for every few seconds.
	Every time.Duration
	// Run may return [store.ErrNotYet], which is no failure, to be run again in a few seconds.
	Run func(context.Context) error
	// Failure is what the log says when Run fails.
	Failure string
}

// runTasks runs each task once in its period, whatever becomes of the others.
func (f *Flusher) runTasks(ctx context.Context, tasks []Task) {
	done := make([]time.Time, len(tasks)) // the start of the period in which each last went well
	for wait := time.Second; redisrun.Sleep(ctx, wait); wait = taskTick {
		for i, task := range tasks {
			// Periods start when buckets close, since nothing else makes packing due.
			period := f.now().Add(-calendar.CloseAfter).Truncate(task.Every)
			isDue := task.Every == 0 || !period.Equal(done[i])
			if isDue && f.runTask(ctx, task) {
				done[i] = period
			}
		}
	}
}

// runTask reports whether the task was done. It does not try while Redis cannot be reached.
func (f *Flusher) runTask(ctx context.Context, task Task) bool {
	if !f.health.snapshot().Reachable {
		return false
	}
	err := task.Run(ctx)
	if errors.Is(err, store.ErrNotYet) {
		return false
	}
	f.health.report(workKind(task.Failure), err)
	return err == nil
}
