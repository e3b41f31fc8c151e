package flush

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/write"
)

const (
	// sliceBytes of marks are written at a time, which bounds the memory that
	// delivering a long backlog takes, and the work wasted on a Redis that refuses.
	sliceBytes = 32 << 20
	// maxStale is how often one flush catches up with erasures and losses.
	maxStale = 5
)

func newBackoff() *backoff.ExponentialBackOff {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.MaxInterval = 200*time.Millisecond, 1500*time.Millisecond
	return policy
}

func (f *flusher) flushRegularly(ctx context.Context) {
	ticker := time.NewTicker(f.interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-f.buffer.Large():
		case <-f.wake:
		case <-ctx.Done():
			return
		}
		f.flushingSince.Store(new(time.Now()))
		flush := func(ctx context.Context, t *turn) error { return t.flush(ctx) }
		for policy := newBackoff(); redisrun.StopsWork(f.inTurn(ctx, flush)); {
			if !redisrun.Sleep(ctx, policy.NextBackOff()) {
				return
			}
		}
		f.flushingSince.Store(nil)
	}
}

// Flush returns once the marks made before it are in Redis. Marks that fail
// stay pending. It also reports marks that were given up meanwhile.
func (f *flusher) Flush(ctx context.Context) error {
	return f.Deliver(ctx, func() error { return nil }, func(buffer.Entry) bool { return true })
}

// Deliver calls mark and flushes. It answers only for the entries that own
// picks, so that one caller is not blamed for another's marks.
func (f *flusher) Deliver(ctx context.Context, mark func() error, own func(buffer.Entry) bool) error {
	watcher := f.refusals.watch(own)
	defer func() { _ = f.refusals.stop(watcher) }()
	if err := mark(); err != nil {
		return err
	}
	before := f.begunFlushes.Load()
	err := f.forCaller(ctx, func(ctx context.Context, t *turn) error {
		if t.lastFlush > before { // it has carried these marks along with another caller's
			return t.lastFlushErr
		}
		return t.flush(ctx)
	})
	if err != nil && slices.ContainsFunc(f.buffer.Seal(), own) {
		return err
	}
	return f.refusals.stop(watcher)
}

// flush tries once to deliver everything that is pending.
func (t *turn) flush(ctx context.Context) (err error) {
	number := t.begunFlushes.Add(1)
	defer func() {
		if ctx.Err() == nil {
			t.lastFlush, t.lastFlushErr = number, err
		}
	}()
	if t.buffer.Stats().Pending.Marks == 0 {
		t.health.report(flushing, nil)
		t.spooler.release()
		return nil
	}
	began, delivered := time.Now(), 0
	err = t.untilCurrent(ctx, func() error {
		count, err := t.deliver(ctx)
		delivered += count
		return err
	})
	t.health.flushed(time.Since(began), delivered, err)
	if err == nil {
		t.spooler.release()
		return nil
	}
	// Saved before they are merged, so that only the new marks are written.
	t.buffer.Seal()
	_ = t.spooler.save() // logged by health
	held := t.buffer.Held()
	t.buffer.Replace(held, buffer.Compact(held))
	return err
}

// untilCurrent calls write, and again after a Sync whenever Redis says that
// this process has missed an erase or a loss.
func (t *turn) untilCurrent(ctx context.Context, write func() error) (err error) {
	for range maxStale {
		if !t.inSync {
			// A shard that is down fails Sync, but the other lanes can go on.
			if err := t.sync(ctx, true); !t.inSync {
				return err
			}
		}
		if err = write(); redisrun.StopsWork(err) {
			t.inSync = false
		}
		if redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return err
}

// deliver leaves in the buffer the marks that must be sent again, and returns how many need not.
func (t *turn) deliver(ctx context.Context) (delivered int, err error) {
	sealed := t.buffer.Seal()
	var failed []buffer.Entry
	unsent := sealed
	for len(unsent) > 0 {
		count, bytes := 0, int64(0)
		for ; count < len(unsent) && bytes < sliceBytes; count++ {
			bytes += unsent[count].HeapBytes()
		}
		outcome := t.write(ctx, unsent[:count])
		if t.bridge != nil {
			unmirrored, mirrorErr := t.bridge.Mirror(ctx, outcome.Landed)
			outcome.Failed, outcome.Err = append(outcome.Failed, unmirrored...), cmp.Or(outcome.Err, mirrorErr)
			delivered -= buffer.Weigh(unmirrored).Marks
		}
		if age, pushedOut := t.recent.Add(outcome.Landed); pushedOut {
			t.writer.LimitReplayWindow(age)
		}
		delivered += buffer.Weigh(outcome.Landed).Marks
		if failed, unsent = append(failed, outcome.Failed...), unsent[count:]; !redisrun.StopsWork(err) {
			err = cmp.Or(outcome.Err, err)
		}
		if len(outcome.Landed) == 0 && redisrun.StopsWork(outcome.Err) {
			break
		}
	}
	t.buffer.Replace(sealed, append(failed, unsent...))
	return delivered, err
}

func (t *turn) write(ctx context.Context, entries []buffer.Entry) write.Outcome {
	outcome := t.writer.Write(ctx, entries)
	t.health.refused(outcome.Refused)
	t.refusals.tell(outcome.Refused)
	return outcome
}

// recordingWriter is the writer of a store that lives in memory. A mark counts as delivered only once it is
// on disk too. It is recorded after the store has taken it, so that no refused mark comes back at a restart.
type recordingWriter struct {
	flushapi.Writer
	record func([]buffer.Entry) error
}

func (w recordingWriter) Write(ctx context.Context, entries []buffer.Entry) write.Outcome {
	outcome := w.Writer.Write(ctx, entries)
	if len(outcome.Landed) == 0 {
		return outcome
	}
	if err := w.record(outcome.Landed); err != nil {
		outcome.Failed = append(outcome.Failed, outcome.Landed...)
		outcome.Landed = nil
		outcome.Err = redisrun.Advise(redisrun.DiskFailed, "the data folder cannot be written, so marks wait in memory: make room on its disk", err)
	}
	return outcome
}
