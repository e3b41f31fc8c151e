package flush

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
)

// Close refuses further marks, stops the loops and delivers what is pending.
// It tries again until ctx's deadline or, without one, for a few seconds. The
// error says how many marks are left. Closing again tries those once more.
func (f *Flusher) Close(ctx context.Context) error {
	f.config.Buffer.Close()
	watcher := f.refusals.watch(func(buffer.Entry) bool { return true })
	defer f.refusals.stop(watcher)
	f.stop()
	f.loops.Wait()

	giveUp, limited := ctx.Deadline()
	if !limited {
		giveUp = time.Now().Add(patience)
	}
	var cause error
	for policy := newBackoff(); ; {
		err := f.patiently(ctx, f.flush)
		// The deadline's own error says less than the one before it.
		if err == nil || cause == nil || ctx.Err() == nil {
			cause = err
		}
		pause := policy.NextBackOff()
		if !callsForPause(err) || errors.Is(err, fault.ErrConflict) || time.Until(giveUp) < pause || !sleep(ctx, pause) {
			break
		}
	}
	if left := f.config.Buffer.Stats().Pending.Marks; left > 0 {
		return fmt.Errorf("%d marks were not delivered: %w", left, cause)
	}
	return f.refusals.heardBy(watcher)
}
