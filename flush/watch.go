package flush

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wake"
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
func (f *Flusher) watch(ctx context.Context) {
	period := min(max(f.interval/2, 25*time.Millisecond), time.Second)
	var polled, inspected time.Time
	poll := func(ctx context.Context) error {
		every := inspectEvery
		if f.isIdleLocked() {
			if time.Since(polled) < inspectEvery {
				return nil
			}
			every = idleInspectEvery
		}
		thorough := time.Since(inspected) >= every
		polled = time.Now()
		if thorough {
			inspected = polled
		}
		if err := f.syncLocked(ctx, thorough); err != nil {
			return err
		}
		if f.bridge != nil && (f.bridgeBehind.Load() || f.bridge.Due()) {
			return f.readBridgeLocked(ctx)
		}
		return nil
	}
	for redisrun.Sleep(ctx, period) {
		_ = f.withLock(ctx, poll) // what fails is logged by health, and tried again on the next round
	}
}

// isIdleLocked reports that all is well and that the process holds no mark which an
// erase or a loss could concern.
func (f *Flusher) isIdleLocked() bool {
	return f.bridge == nil && !f.healthyAt.IsZero() &&
		f.recent.IsEmpty() && f.buffer.Stats().Pending.Marks == 0 &&
		time.Since(f.health.snapshot().LastFlush) > store.ReplayWindow
}

// syncLocked has the writer find out what has happened in Redis, and acts on it.
// The writer reports each thing once, so its result counts even beside an error.
func (f *Flusher) syncLocked(ctx context.Context, thorough bool) error {
	now := f.now()
	// After a gap the lanes are inspected before any recent mark is let go.
	afterGap := !f.recent.IsEmpty() && !f.healthyAt.IsZero() && now.Sub(f.healthyAt) > inspectEvery
	thorough = thorough || !f.inSync || afterGap
	// The writer passes over the lanes that it has not written to, and a pending mark may be the first for its lane.
	heardUntil := time.Now().Add(-f.buffer.OldestAge())
	found, err := f.writer.Sync(ctx, thorough)
	f.inSync = found.Reached
	f.health.report(watching, err)
	if err == nil {
		f.syncedAt.Store(new(time.Now()))
	} else {
		f.syncedAt.Store(nil)
	}
	if found.Reached {
		f.health.noteClockLead(found.ClockLead)
	}
	f.buffer.AllowOnly(found.OnlyEvents)

	// Erases come first, so that neither a query nor the resending below sees an erased user.
	if found.Erased {
		f.dropErasedLocked(found.Erasures)
	}
	f.eraseNotice.Store(new(found.EraseNotice))
	if thorough && err == nil && heardUntil.After(f.HeardUntil()) {
		f.heardUntil.Store(&heardUntil)
	}

	if found.Lost {
		f.resendRecentLocked()
	}
	failed := err != nil && ctx.Err() == nil
	if f.bridge != nil && (found.Lost || failed) {
		f.noteBridgeBehindLocked(found.Lost)
	}

	// Recent marks age only while all is well, so that an outage does not use up the replay window.
	if err != nil || !f.health.isDelivering() {
		f.healthyAt = time.Time{}
		return err
	}
	if !f.healthyAt.IsZero() {
		f.recent.Age(max(now.Sub(f.healthyAt), 0))
	}
	f.healthyAt = now
	return nil
}

// resendRecentLocked puts the marks of the replay window back into the buffer, and asks for a flush.
func (f *Flusher) resendRecentLocked() {
	entries := f.recent.Drain()
	f.buffer.Hold(entries)
	// The filter may hide users whose marks were lost but are no longer recent.
	f.buffer.SealAndReset()
	f.health.noteRepair()
	f.log.Warn("Redis may have lost acknowledged writes, through a failover or a restart: "+
		"sending this process's recent marks again", zap.Int("marks", buffer.Weigh(entries).Marks))
	wake.Signal(f.wake)
}
