package flush

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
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
	ticker := time.NewTicker(f.config.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-f.config.Buffer.Large():
		case <-f.wake:
		case <-ctx.Done():
			return
		}
		f.flushingSince.Store(new(time.Now()))
		for policy := newBackoff(); redisrun.StopsWork(f.inTurn(ctx, f.flush)); {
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
	defer f.refusals.stop(watcher)
	if err := mark(); err != nil {
		return err
	}
	before := f.begunFlushes.Load()
	err := f.forCaller(ctx, func(ctx context.Context) error {
		if f.lastFlush.number > before { // it has carried these marks along with another caller's
			return f.lastFlush.err
		}
		return f.flush(ctx)
	})
	if err != nil && slices.ContainsFunc(f.config.Buffer.Seal(), own) {
		return err
	}
	return f.refusals.heardBy(watcher)
}

// flush needs the turn.
func (f *flusher) flush(ctx context.Context) error {
	number := f.begunFlushes.Add(1)
	err := f.flushPending(ctx)
	if ctx.Err() == nil {
		f.lastFlush.number, f.lastFlush.err = number, err
	}
	return err
}

func (f *flusher) flushPending(ctx context.Context) error {
	if f.config.Buffer.Stats().Pending.Marks == 0 {
		f.health.report(flushing, nil)
		f.spooler.release()
		return nil
	}
	began, delivered := time.Now(), 0
	err := f.untilCurrent(ctx, func() error {
		sealed := f.config.Buffer.Seal()
		rest, count, err := f.deliver(ctx, sealed)
		delivered += count
		f.config.Buffer.Replace(sealed, rest)
		return err
	})
	f.health.flushed(time.Since(began), delivered, err)
	if err == nil {
		f.spooler.release()
		return nil
	}
	// Saved before they are merged, so that only the new marks are written.
	f.config.Buffer.Seal()
	_ = f.spooler.save() // logged by health
	held := f.config.Buffer.Held()
	f.config.Buffer.Replace(held, buffer.Compact(held))
	return err
}

// untilCurrent calls write, and again after a Sync whenever Redis says that
// this process has missed an erase or a loss.
func (f *flusher) untilCurrent(ctx context.Context, write func() error) (err error) {
	for range maxStale {
		if !f.inSync {
			// A shard that is down fails Sync, but the other lanes can go on.
			if err := f.sync(ctx, true); !f.inSync {
				return err
			}
		}
		if err = write(); redisrun.StopsWork(err) {
			f.inSync = false
		}
		if redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return err
}

// deliver returns the marks that must be sent again, and how many need not.
func (f *flusher) deliver(ctx context.Context, entries []buffer.Entry) (rest []buffer.Entry, delivered int, err error) {
	for len(entries) > 0 {
		count, bytes := 0, int64(0)
		for ; count < len(entries) && bytes < sliceBytes; count++ {
			bytes += entries[count].HeapBytes()
		}
		slice := entries[:count]
		entries = entries[count:]

		outcome := f.write(ctx, slice)
		landed := subtract(slice, outcome)
		if f.intake != nil {
			unmirrored, mirrorErr := f.intake.mirror(ctx, landed)
			outcome.Failed, outcome.Err = append(outcome.Failed, unmirrored...), cmp.Or(outcome.Err, mirrorErr)
			delivered -= buffer.Weigh(unmirrored).Marks
		}
		if age, pushedOut := f.recent.Add(landed); pushedOut {
			f.config.Writer.LimitReach(age)
		}
		delivered += buffer.Weigh(landed).Marks
		rest = append(rest, outcome.Failed...)
		if !redisrun.StopsWork(err) {
			err = cmp.Or(outcome.Err, err)
		}
		if len(landed) == 0 && redisrun.StopsWork(outcome.Err) {
			break
		}
	}
	return append(rest, entries...), delivered, err
}

func (f *flusher) write(ctx context.Context, entries []buffer.Entry) store.Outcome {
	outcome := f.config.Writer.Write(ctx, entries)
	f.health.refused(outcome.Refused)
	f.refusals.tell(outcome.Refused)
	return outcome
}

// subtract returns the marks that an outcome does not mention.
func subtract(entries []buffer.Entry, outcome store.Outcome) []buffer.Entry {
	if len(outcome.Failed)+len(outcome.Refused) == 0 {
		return entries
	}
	// Without its users an entry is a key, and a remainder has its source's.
	missing := map[buffer.Entry][]buffer.Entry{}
	for _, entry := range outcome.Failed {
		missing[entry.With(nil)] = append(missing[entry.With(nil)], entry)
	}
	for _, refusal := range outcome.Refused {
		missing[refusal.With(nil)] = append(missing[refusal.With(nil)], refusal.Entry)
	}
	var landed []buffer.Entry
	for _, entry := range entries {
		for _, gone := range missing[entry.With(nil)] {
			entry.Users = entry.Users.Without(gone.Users)
		}
		if entry.Users.Len() > 0 {
			landed = append(landed, entry)
		}
	}
	return landed
}
