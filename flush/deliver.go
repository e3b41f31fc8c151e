package flush

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/write"
)

const (
	// chunkBytes of marks are written at a time, which bounds the memory that
	// delivering a long backlog takes, and the work wasted on a Redis that refuses.
	chunkBytes = 32 << 20
	// maxCatchUps is how often one flush catches up with erases and losses.
	maxCatchUps = 5
)

func newBackoff() *backoff.ExponentialBackOff {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval = 200 * time.Millisecond
	policy.MaxInterval = 1500 * time.Millisecond
	return policy
}

// flushRegularly flushes at each interval, or sooner if much has piled up, and tries until that gets through.
func (f *Flusher) flushRegularly(ctx context.Context) {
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
		policy := newBackoff()
		for redisrun.StopsWork(f.withLock(ctx, f.flushLocked)) {
			if !redisrun.Sleep(ctx, policy.NextBackOff()) {
				return
			}
		}
		f.flushingSince.Store(nil)
	}
}

// Flush returns once the marks made before it are in Redis. Marks that fail
// stay pending. It reports marks that were given up meanwhile as a [GivenUpError].
func (f *Flusher) Flush(ctx context.Context) error {
	return f.Deliver(ctx, func() error { return nil }, everyEntry)
}

func everyEntry(buffer.Entry) bool { return true }

// Deliver calls mark and flushes. It answers only for the entries that own
// picks, so that one caller is not blamed for another's marks.
func (f *Flusher) Deliver(ctx context.Context, mark func() error, own func(buffer.Entry) bool) error {
	watcher := f.refusals.watch(own)
	defer func() { _ = f.refusals.stop(watcher) }()
	if err := mark(); err != nil {
		return err
	}
	before := f.begunFlushes.Load()
	err := f.withLockForCaller(ctx, func(ctx context.Context) error {
		if f.lastFlush > before { // that flush has carried these marks along with another caller's
			return f.lastFlushErr
		}
		return f.flushLocked(ctx)
	})
	if err != nil && slices.ContainsFunc(f.buffer.Seal(), own) {
		return err
	}
	return f.refusals.stop(watcher)
}

// flushLocked tries once to deliver everything that is pending, and spools what is left.
func (f *Flusher) flushLocked(ctx context.Context) (err error) {
	number := f.begunFlushes.Add(1)
	defer func() {
		if ctx.Err() == nil {
			f.lastFlush = number
			f.lastFlushErr = err
		}
	}()
	if f.buffer.Stats().Pending.Marks == 0 {
		f.health.report(flushing, nil)
		f.spooler.release()
		return nil
	}

	began := time.Now()
	delivered := 0
	err = f.writeWhenCurrentLocked(ctx, func() error {
		count, err := f.writeBufferLocked(ctx)
		delivered += count
		return err
	})
	f.onFlush(time.Since(began))
	f.health.noteFlush(delivered, err)
	if err == nil {
		f.spooler.release()
		return nil
	}

	// The entries are saved before they are merged, so that only the new marks are written.
	f.buffer.Seal()
	_ = f.spooler.save() // logged by health
	f.compact()
	return err
}

// writeWhenCurrentLocked calls write. Whenever Redis refuses that because this process has missed an
// erase or a loss, it syncs and calls write again. So write must fetch its marks anew each time.
func (f *Flusher) writeWhenCurrentLocked(ctx context.Context, write func() error) error {
	syncFailed := false
	isBehind := func(err error) bool { return redisrun.IsStale(err) && !syncFailed }
	return redisrun.Retry{Attempts: maxCatchUps, If: isBehind}.Do(ctx, func() error {
		if !f.inSync {
			// A shard that is down fails the sync, but the other lanes can go on.
			err := f.syncLocked(ctx, true)
			if !f.inSync {
				syncFailed = true
				return err
			}
		}
		err := write()
		if redisrun.StopsWork(err) {
			f.inSync = false
		}
		return err
	})
}

// writeBufferLocked leaves in the buffer the marks that must be sent again, and returns how many need not.
func (f *Flusher) writeBufferLocked(ctx context.Context) (delivered int, err error) {
	f.replacing.Lock()
	sealed := f.buffer.Seal()
	f.inFlight = len(sealed)
	f.replacing.Unlock()

	var failed []buffer.Entry
	unsent := sealed
	for len(unsent) > 0 {
		count := chunkLength(unsent)
		outcome := f.writeLocked(ctx, unsent[:count])
		unsent = unsent[count:]

		if f.bridge != nil {
			unmirrored, mirrorErr := f.bridge.Mirror(ctx, outcome.Landed)
			outcome.Failed = append(outcome.Failed, unmirrored...)
			outcome.Err = cmp.Or(outcome.Err, mirrorErr)
			delivered -= buffer.Weigh(unmirrored).Marks
		}
		age, pushedOut := f.recent.Add(outcome.Landed)
		if pushedOut {
			f.writer.LimitReplayWindow(age)
		}
		delivered += buffer.Weigh(outcome.Landed).Marks
		failed = append(failed, outcome.Failed...)

		// The first error that calls for a retry is the one to report.
		if !redisrun.StopsWork(err) {
			err = cmp.Or(outcome.Err, err)
		}
		if len(outcome.Landed) == 0 && redisrun.StopsWork(outcome.Err) {
			break
		}
	}

	f.replacing.Lock()
	defer f.replacing.Unlock()
	f.inFlight = 0
	f.buffer.Replace(sealed, append(failed, unsent...))
	return delivered, err
}

// chunkLength returns how many of the first entries to write together.
func chunkLength(entries []buffer.Entry) int {
	var bytes int64
	for i, entry := range entries {
		bytes += entry.HeapBytes()
		if bytes >= chunkBytes {
			return i + 1
		}
	}
	return len(entries)
}

// writeLocked is the only way from this package to the writer's Write.
func (f *Flusher) writeLocked(ctx context.Context, entries []buffer.Entry) write.Outcome {
	outcome := f.writer.Write(ctx, entries)
	// With a store in memory, a mark counts as delivered only once it is on disk too. It is
	// recorded after the store has taken it, so that no refused mark comes back at a restart.
	if f.record != nil && len(outcome.Landed) > 0 {
		if err := f.record(outcome.Landed); err != nil {
			outcome.Failed = append(outcome.Failed, outcome.Landed...)
			outcome.Landed = nil
			outcome.Err = redisrun.Advise(redisrun.DiskFailed,
				"the data folder cannot be written, so marks wait in memory: make room on its disk", err)
		}
	}
	f.health.noteRefusals(outcome.Refused)
	f.refusals.tell(outcome.Refused)
	return outcome
}
