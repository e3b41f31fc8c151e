package flush

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/upkeep"
)

// upkeepTick is how soon a chore that is due, or has failed, is done.
const upkeepTick = 5 * time.Second

// keepUp runs each chore once in its period, whatever becomes of the others.
func (f *flusher) keepUp(ctx context.Context, chores []upkeep.BackgroundTask) {
	done := make([]time.Time, len(chores)) // the start of the period in which each last went well
	for wait := time.Second; redisrun.Sleep(ctx, wait); wait = upkeepTick {
		for i, chore := range chores {
			// Periods start when buckets close, since nothing else makes packing due.
			if period := f.now().Add(-calendar.CloseAfter).Truncate(chore.Every); (chore.Every == 0 || !period.Equal(done[i])) && f.health.snapshot().Reachable {
				err := chore.Run(ctx)
				if errors.Is(err, upkeep.ErrNotYet) {
					continue
				}
				if f.health.report(job(chore.Failure), err); err == nil {
					done[i] = period
				}
			}
		}
	}
}
