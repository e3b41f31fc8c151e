package flush

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Close refuses further marks, stops the loops and delivers or spools what is
// pending. It tries again until ctx's deadline or, without one, for a few
// seconds. The error says how many marks are left. Closing again tries those
// once more.
func (f *flusher) Close(ctx context.Context) error {
	f.buffer.Close()
	watcher := f.refusals.watch(func(buffer.Entry) bool { return true })
	f.stop()
	f.loops.Wait()

	err := f.drain(ctx)
	if err != nil { // a deferred Close often has its error dropped
		f.log.Error("marks are lost at the close", zap.Error(err))
	}
	return errors.Join(err, f.refusals.stop(watcher), f.spooler.close())
}

func (f *flusher) drain(ctx context.Context) error {
	if f.spooled.Load() {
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
	for policy := newBackoff(); ; {
		err := f.forCaller(ctx, func(ctx context.Context, t *turn) error { return t.flushLast(ctx) })
		left := f.buffer.Stats().Pending.Marks
		if left == 0 {
			return nil
		}
		// The deadline's own error says less than the one before it.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		spoolErr := f.spooler.save()
		pause := policy.NextBackOff()
		mayPass := redisrun.CauseOf(err) == redisrun.Dropping || (redisrun.StopsWork(err) && !errors.Is(err, fault.ErrConflict))
		isSafe := spoolErr == nil && !f.spoolMayVanish
		if !isSafe && mayPass && time.Until(giveUp) > pause && redisrun.Sleep(ctx, pause) {
			continue
		}
		if spoolErr == nil {
			f.spooled.Store(true)
			f.log.Warn("marks stay in the spool until the next start", zap.Int("marks", left), zap.Error(cause))
			return nil
		}
		if errors.Is(spoolErr, errNoSpool) {
			return fmt.Errorf("%d marks were not delivered: %w", left, cause)
		}
		return fmt.Errorf("%d marks were neither delivered nor spooled: %w; %w", left, cause, spoolErr)
	}
}

// flushLast also makes sure, while this process can still mend it, that Redis
// has not lost what it acknowledged in the last few seconds.
func (t *turn) flushLast(ctx context.Context) error {
	if err := t.flush(ctx); err != nil || t.recent.IsEmpty() {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = t.sync(brief, true) // without an answer there is nothing known to mend
	return t.flush(ctx)
}
