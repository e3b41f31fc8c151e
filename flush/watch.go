package flush

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/store"
)

// inspectEvery is how soon an idle process notices that a lane lost writes.
const inspectEvery = 3 * time.Second

// watch polls Redis for what other processes and failovers have done. It runs
// twice per flush interval, so that the filter has forgotten an erased user by
// the time a mark of theirs must count again.
func (f *flusher) watch(ctx context.Context) {
	period := min(max(f.config.Interval/2, 25*time.Millisecond), time.Second)
	var inspected time.Time
	for sleep(ctx, period) {
		// What fails is logged by health, and tried again on the next round.
		_ = f.inTurn(ctx, func(ctx context.Context) error {
			thorough := time.Since(inspected) >= inspectEvery
			if thorough {
				inspected = time.Now()
			}
			if err := f.sync(ctx, thorough); err != nil || f.intake == nil || !f.intake.due() {
				return err
			}
			return f.takeIn(ctx)
		})
	}
}

// sync needs the turn.
func (f *flusher) sync(ctx context.Context, thorough bool) error {
	now := f.config.Now()
	// After a gap the lanes are inspected before any recent mark is let go.
	news, err := f.config.Writer.Sync(ctx, thorough || !f.inSync || (!f.healthyAt.IsZero() && now.Sub(f.healthyAt) > inspectEvery))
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
