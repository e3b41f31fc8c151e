package flush

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// upkeepTick is how soon a chore that is due, or has failed, is done.
const upkeepTick = 5 * time.Second

// chore is work that any process may do, and on which no answer depends.
type chore struct {
	job   job
	every time.Duration
	run   func(context.Context) error
	done  time.Time // the start of the period in which it last went well
}

// keepUp runs each chore once in its period, whatever becomes of the others.
func (f *flusher) keepUp(ctx context.Context) {
	store := f.config.Store
	chores := []chore{
		{job: packing, every: time.Minute, run: store.Pack},
		{job: mending, every: time.Minute, run: store.Mend},
		{job: pruning, every: time.Hour, run: store.Prune},
		{job: finishing, every: time.Hour, run: store.FinishErasing},
	}
	serversChecked := false
	for wait := time.Second; redisrun.Sleep(ctx, wait); wait = upkeepTick {
		if !f.health.snapshot().Reachable {
			continue
		}
		if !serversChecked {
			store.Doubts(ctx) // which logs them
			serversChecked = true
		}
		for i := range chores {
			c := &chores[i]
			// Periods start when buckets close, since nothing else makes packing due.
			if period := f.config.Now().Add(-calendar.CloseAfter).Truncate(c.every); !period.Equal(c.done) {
				err := c.run(ctx)
				if f.health.report(c.job, err); err == nil {
					c.done = period
				}
			}
		}
	}
}
