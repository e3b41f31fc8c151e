package flush

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Close refuses further marks, stops the loops and delivers or spools what is
// pending. It tries again until ctx's deadline or, without one, for a few
// seconds. The error says how many marks are left. Closing again tries those
// once more.
func (f *Flusher) Close(ctx context.Context) error {
	f.buffer.Close()
	watcher := f.refusals.watch(everyEntry)
	f.stop()
	f.loops.Wait()

	err := f.drain(ctx)
	if err != nil { // a deferred Close often has its error dropped
		f.log.Error("marks are lost at the close", zap.Error(err))
	}
	return errors.Join(err, f.refusals.stop(watcher), f.spooler.close())
}

// drain flushes until no mark is left, or the marks are safe in the spool, or there is no hope.
func (f *Flusher) drain(ctx context.Context) error {
	if f.closedIntoSpool.Load() {
		return nil
	}
	giveUp, limited := ctx.Deadline()
	if !limited {
		giveUp = time.Now().Add(redisrun.Patience)
	}
	if f.health.snapshot().Trouble != nil {
		_ = f.spooler.save() // first, in case the process is killed while Redis hangs
	}
	var cause error
	policy := newBackoff()
	for {
		err := f.withLockForCaller(ctx, f.flushLastLocked)
		left := f.buffer.Stats().Pending.Marks
		if left == 0 {
			return nil
		}
		// The deadline's own error says less than the one before it.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		spoolErr := f.spooler.save()
		isSafe := spoolErr == nil && !f.spoolMayVanish
		pause := policy.NextBackOff()
		if isSafe || !mayPass(err) || time.Until(giveUp) <= pause {
			return f.leaveUndelivered(left, cause, spoolErr)
		}
		if !redisrun.Sleep(ctx, pause) {
			return f.leaveUndelivered(left, cause, spoolErr)
		}
	}
}

// mayPass reports whether a flush that has failed so is worth another try.
func mayPass(err error) bool {
	return redisrun.CauseOf(err) == redisrun.Dropping || (redisrun.StopsWork(err) && !errors.Is(err, fault.ErrConflict))
}

// leaveUndelivered returns the result of a Close that could not deliver some marks.
func (f *Flusher) leaveUndelivered(marks int, cause, spoolErr error) error {
	switch {
	case spoolErr == nil:
		f.closedIntoSpool.Store(true)
		f.log.Warn("marks stay in the spool until the next start", zap.Int("marks", marks), zap.Error(cause))
		return nil
	case errors.Is(spoolErr, errNoSpool):
		return fmt.Errorf("%d marks were not delivered: %w", marks, cause)
	default:
		return fmt.Errorf("%d marks were neither delivered nor spooled: %w; %w", marks, cause, spoolErr)
	}
}

// flushLastLocked also makes sure, while this process can still mend it, that Redis
// has not lost what it acknowledged in the last few seconds.
func (f *Flusher) flushLastLocked(ctx context.Context) error {
	if err := f.flushLocked(ctx); err != nil {
		return err
	}
	if f.recent.IsEmpty() {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = f.syncLocked(brief, true) // without an answer there is nothing known to mend
	return f.flushLocked(ctx)
}
