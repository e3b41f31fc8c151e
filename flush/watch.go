package flush

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// inspectEvery is how soon a process notices that a lane has lost its writes.
	inspectEvery = 3 * time.Second
	// idleInspectEvery is the same once it has none left that it could send again.
	idleInspectEvery = time.Minute
)

// watch polls Redis for what other processes and failovers have done. It runs
// twice per flush interval, so that the filter has forgotten an erased user by
// the time a mark of theirs must count again.
func (f *flusher) watch(ctx context.Context) {
	period := min(max(f.interval/2, 25*time.Millisecond), time.Second)
	var polled, inspected time.Time
	for redisrun.Sleep(ctx, period) {
		// What fails is logged by health, and tried again on the next round.
		_ = f.inTurn(ctx, func(ctx context.Context, t *turn) error {
			thorough := time.Since(inspected) >= inspectEvery
			if t.isIdle() {
				if thorough = time.Since(inspected) >= idleInspectEvery; time.Since(polled) < inspectEvery {
					return nil
				}
			}
			if polled = time.Now(); thorough {
				inspected = polled
			}
			if err := t.sync(ctx, thorough); err != nil || t.bridge == nil || (!f.bridgeBehind.Load() && !t.bridge.Due()) {
				return err
			}
			return t.takeIn(ctx)
		})
	}
}

// isIdle reports that all is well and that the process holds no mark which an
// erase or a loss could concern.
func (t *turn) isIdle() bool {
	return t.bridge == nil && !t.healthyAt.IsZero() && t.recent.IsEmpty() && t.buffer.Stats().Pending.Marks == 0 &&
		time.Since(t.health.snapshot().LastFlush) > store.ReplayWindow
}

// sync acts on what has happened in Redis.
func (t *turn) sync(ctx context.Context, thorough bool) error {
	now := t.now()
	// After a gap the lanes are inspected before any recent mark is let go.
	afterGap := !t.recent.IsEmpty() && !t.healthyAt.IsZero() && now.Sub(t.healthyAt) > inspectEvery
	news, err := t.writer.Sync(ctx, thorough || !t.inSync || afterGap)
	t.inSync = news.Reached
	t.health.report(watching, err)
	if news.Reached {
		t.health.clockLead(news.ClockLead)
	}
	t.buffer.AllowOnly(news.OnlyEvents)
	if news.Erased {
		t.dropErased(news.Erasures)
	}
	t.eraseNotice.Store(news.EraseNotice)
	if news.Lost {
		t.repair()
	}
	if t.bridge != nil && (news.Lost || (err != nil && ctx.Err() == nil)) {
		t.fallBehind(news.Lost)
	}

	if err != nil || !t.health.delivering() {
		t.healthyAt = time.Time{}
		return err
	}
	if !t.healthyAt.IsZero() {
		t.recent.Age(max(now.Sub(t.healthyAt), 0))
	}
	t.healthyAt = now
	return nil
}

func (t *turn) repair() {
	entries := t.recent.Drain()
	t.buffer.Hold(entries)
	// The filter may hide users whose marks were lost but are no longer recent.
	t.buffer.SealAndReset()
	t.health.repaired()
	t.log.Warn("Redis may have lost acknowledged writes, through a failover or a restart: sending this process's recent marks again",
		zap.Int("marks", buffer.Weigh(entries).Marks))
	select {
	case t.wake <- struct{}{}:
	default:
	}
}
