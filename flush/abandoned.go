package flush

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// abandonedInterval is how soon a spool that another process has left is found.
const abandonedInterval = 2 * time.Second

// deliverAbandoned delivers, one at a time, the spools that ended processes have left in the pool.
func (f *Flusher) deliverAbandoned(ctx context.Context, pool *spool.Pool) {
	var logged string
	for redisrun.Sleep(ctx, abandonedInterval) {
		// While this process has a backlog of its own, the marks are better off where they are.
		if !f.health.snapshot().Reachable || !f.health.isDelivering() {
			continue
		}
		err := f.deliverOneAbandoned(ctx, pool)
		if err != nil && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			f.log.Error("the spool of an ended process cannot be delivered, and stays as it is", zap.Error(err))
		}
	}
}

// deliverOneAbandoned empties an abandoned spool, if there is one, once its marks are safe elsewhere.
func (f *Flusher) deliverOneAbandoned(ctx context.Context, pool *spool.Pool) error {
	abandoned, found, err := pool.Abandoned()
	if abandoned == nil {
		return err
	}
	defer abandoned.Close()
	f.noteDamage(found)
	err = f.withLock(ctx, func(ctx context.Context) error { return f.takeOverLocked(ctx, found.Entries) })
	if err != nil {
		return err
	}
	return abandoned.Rewrite(nil)
}

// takeOverLocked returns once another process's marks are in Redis, or else in this process's spool.
func (f *Flusher) takeOverLocked(ctx context.Context, entries []buffer.Entry) error {
	// The writer reports each erase once, and none from before its start, so the log is read here. The writer
	// reports nothing while the lock is held, so every erase is either in this list or applied to the buffer later.
	erasures, err := f.erasuresSince(ctx, buffer.FirstBegun(entries, time.Now()))
	if err != nil {
		return err
	}
	entries = buffer.Compact(erasures.Scrub(entries))
	f.log.Info("delivering marks from the spool of an ended process", zap.Int("marks", buffer.Weigh(entries).Marks))
	f.buffer.Hold(entries)
	if f.flushLocked(ctx) == nil {
		return nil
	}
	return f.spooler.save()
}
