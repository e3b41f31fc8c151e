package flush

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// abandonedInterval is how soon a spool that another process has left is found.
const abandonedInterval = 2 * time.Second

// erasuresSince returns everybody who was erased since a time of this machine's clock.
type erasuresSince = func(context.Context, time.Time) (store.Erasures, error)

// deliverAbandoned delivers, one at a time, the spools that ended processes have left in the pool.
func (f *flusher) deliverAbandoned(ctx context.Context, pool *spool.Pool, erased erasuresSince) {
	var logged string
	for redisrun.Sleep(ctx, abandonedInterval) {
		// While this process has a backlog of its own, the marks are better off where they are.
		if !f.health.snapshot().Reachable || !f.health.delivering() {
			continue
		}
		abandoned, found, err := pool.Abandoned()
		if abandoned != nil {
			f.noteDamage(found)
			err = f.inTurn(ctx, func(ctx context.Context, t *turn) error { return t.takeOver(ctx, found.Entries, erased) })
			if err == nil {
				err = abandoned.Rewrite(nil)
			}
			_ = abandoned.Close()
		}
		if err != nil && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			f.log.Error("the spool of an ended process cannot be delivered, and stays as it is", zap.Error(err))
		}
	}
}

// takeOver returns once another process's marks are in Redis, or else in this process's spool.
func (t *turn) takeOver(ctx context.Context, entries []buffer.Entry, erased erasuresSince) error {
	// The writer reports each erase once, and none from before its start. It reports nothing
	// during this turn, so every erase is either in this list or applied to the buffer later.
	erasures, err := erased(ctx, buffer.FirstBegun(entries, time.Now()))
	if err != nil {
		return err
	}
	entries = buffer.Compact(erasures.Scrub(entries))
	t.log.Info("delivering marks from the spool of an ended process", zap.Int("marks", buffer.Weigh(entries).Marks))
	t.buffer.Hold(entries)
	if t.flush(ctx) == nil {
		return nil
	}
	return t.spooler.save()
}
