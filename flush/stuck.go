package flush

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// leastSilence is how long Redis must be silent, however short the flush interval is, for the process
// to count as cut off. Less would take a distant or busy Redis for that, and send it every repeat.
const leastSilence = time.Second

// sealWhileStuck looks after the buffer, twice per flush interval, while the other loops wait for Redis or back off.
func (f *Flusher) sealWhileStuck(ctx context.Context) {
	period := max(f.interval/2, 10*time.Millisecond)
	for wait := period; redisrun.Sleep(ctx, wait); {
		left := f.untilCutOff()
		isCutOff := left <= 0
		if isCutOff {
			// Anybody may have been erased by now, so a later mark needs a later time, even if it is a repeat.
			f.buffer.SealAndReset()
		}
		// Saving makes a crash cost no more than it does otherwise.
		if since := f.flushingSince.Load(); since != nil && time.Since(*since) > f.interval/4 {
			_ = f.spooler.save() // logged by health
		}
		wait = min(period, left)
		if isCutOff {
			f.compact()
			wait = period
		}
	}
}

// untilCutOff returns how much longer the process can expect to hear of erases in time, if Redis stays silent.
func (f *Flusher) untilCutOff() time.Duration {
	syncedAt := f.syncedAt.Load()
	if syncedAt == nil {
		return 0
	}
	silence := min(time.Since(*syncedAt), time.Since(f.lastAnswer()))
	return max(f.interval, leastSilence) - silence
}

// compact merges the sealed entries, apart from those that are being written.
func (f *Flusher) compact() {
	f.replacing.Lock()
	defer f.replacing.Unlock()
	held := f.buffer.Held()
	f.buffer.Replace(held, slices.Concat(held[:f.inFlight], buffer.Compact(held[f.inFlight:])))
}
