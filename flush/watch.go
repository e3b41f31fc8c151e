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
	period := min(max(f.config.Interval/2, 25*time.Millisecond), time.Second)
	var polled, inspected time.Time
	for redisrun.Sleep(ctx, period) {
		// What fails is logged by health, and tried again on the next round.
		_ = f.inTurn(ctx, func(ctx context.Context) error {
			thorough := time.Since(inspected) >= inspectEvery
			if f.isIdle() {
				if thorough = time.Since(inspected) >= idleInspectEvery; time.Since(polled) < inspectEvery {
					return nil
				}
			}
			if polled = time.Now(); thorough {
				inspected = polled
			}
			if err := f.sync(ctx, thorough); err != nil || f.intake == nil || !f.intake.due() {
				return err
			}
			return f.takeIn(ctx)
		})
	}
}

// isIdle reports that all is well and that the process holds no mark which an
// erase or a loss could concern. It needs the turn.
func (f *flusher) isIdle() bool {
	return f.intake == nil && !f.healthyAt.IsZero() && f.recent.IsEmpty() && f.config.Buffer.Stats().Pending.Marks == 0 &&
		time.Since(f.health.snapshot().LastFlush) > store.ReplayReach
}

// sync needs the turn.
func (f *flusher) sync(ctx context.Context, thorough bool) error {
	now := f.config.Now()
	// After a gap the lanes are inspected before any recent mark is let go.
	afterGap := !f.recent.IsEmpty() && !f.healthyAt.IsZero() && now.Sub(f.healthyAt) > inspectEvery
	news, err := f.config.Writer.Sync(ctx, thorough || !f.inSync || afterGap)
	f.inSync = news.Reached
	f.health.report(watching, err)
	if news.Reached {
		f.health.clockLead(news.ClockLead)
	}
	f.config.Buffer.AllowOnly(news.OnlyEvents)
	if news.Erased {
		f.dropErased(news.Erasures)
	}
	f.eraseNotice.Store(news.EraseNotice)
	if news.Lost {
		f.repair()
	}
	if f.intake != nil && (news.Lost || (err != nil && ctx.Err() == nil)) {
		f.intake.fallBehind(news.Lost)
	}

	if err != nil || !f.health.delivering() {
		f.healthyAt = time.Time{}
		return err
	}
	if !f.healthyAt.IsZero() {
		f.recent.Age(max(now.Sub(f.healthyAt), 0))
	}
	f.healthyAt = now
	return nil
}

func (f *flusher) dropErased(erasures store.Erasures) {
	sealed := f.config.Buffer.SealAndReset()
	if !erasures.Any() {
		return
	}
	f.config.Buffer.Replace(sealed, erasures.Scrub(sealed))
	f.recent.Scrub(erasures.Scrub)
	f.spooler.taint()
	_ = f.spooler.purge() // logged by health, and tried again at the next save
	if f.intake != nil {
		f.intake.noteErasures(erasures)
	}
}

func (f *flusher) repair() {
	entries := f.recent.Drain()
	f.config.Buffer.Hold(entries)
	// The filter may hide users whose marks were lost but are no longer recent.
	f.config.Buffer.SealAndReset()
	f.health.repaired()
	f.config.Log.Warn("Redis may have lost acknowledged writes, through a failover or a restart: sending this process's recent marks again",
		zap.Int("marks", buffer.Weigh(entries).Marks))
	select {
	case f.wake <- struct{}{}:
	default:
	}
}
