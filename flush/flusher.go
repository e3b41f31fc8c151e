// Package flush decides when marks move from a process's buffer to Redis, and
// what happens when they cannot: retry, repair and upkeep.
//
// Apps configure it through package aggregator and need not import it.
package flush

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/spool"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// patience is how long a caller waits without any answer from Redis.
	patience = store.RoundTripLimit + 500*time.Millisecond

	recentBytes = 64 << 20
)

type flusher struct {
	config flushapi.Config
	health *health
	wake   chan struct{}
	stop   context.CancelFunc
	loops  sync.WaitGroup
	// eraseNotice identifies the erasures that the buffer has been cleared of.
	eraseNotice atomic.Value
	refusals    refusalWatchers

	spooler      *spooler
	damagedFiles int
	spooled      atomic.Bool // Close has left the last marks in the spool
	// flushingSince is set from the start of a regular flush until it gets through.
	flushingSince atomic.Pointer[time.Time]

	// turn is a lock that can be waited for with a context. Its holder may use
	// the writer and the fields below, and replace the buffer's held entries.
	turn   chan struct{}
	inSync bool // false until Sync has reached Redis, and again after a failure
	recent *buffer.Recent
	intake *intake
	// healthyAt is the time of the latest Sync, if all was well then.
	healthyAt time.Time
}

// Start runs a flusher until it is closed. Only package aggregator has the
// parts that it needs.
func Start(config flushapi.Config) flushapi.Flusher {
	ctx, stop := context.WithCancel(context.Background())
	f := &flusher{
		config: config,
		health: newHealth(config.Log),
		wake:   make(chan struct{}, 1),
		stop:   stop,
		turn:   make(chan struct{}, 1),
		recent: buffer.NewRecent(store.ReplayReach, recentBytes),
	}
	f.config.Spooled = spool.Found{} // or its entries would never be freed
	f.eraseNotice.Store("")
	if config.Bridge != nil {
		f.intake = newIntake(config.Bridge)
	}
	if config.Spool != nil {
		f.startSpooler(config.Spooled)
	}
	for _, loop := range []func(context.Context){f.keepTime, f.flushRegularly, f.spoolWhileStuck, f.watch, f.keepUp} {
		f.loops.Go(func() { loop(ctx) })
	}
	return f
}

// EraseNotice identifies the erasures that the buffer has been cleared of.
func (f *flusher) EraseNotice() string { return f.eraseNotice.Load().(string) }

// Sync has the flusher learn now what has happened in Redis, and returns once
// neither the buffer nor the spool holds a user who has been erased.
func (f *flusher) Sync(ctx context.Context) error {
	return f.patiently(ctx, func(ctx context.Context) error {
		if err := f.sync(ctx, true); err != nil {
			return err
		}
		return f.spooler.purge()
	})
}

// SpoolStats returns the bytes in the spool, and how many damaged files it held at the start.
func (f *flusher) SpoolStats() (bytes int64, damagedFiles int) {
	if f.spooler == nil {
		return 0, 0
	}
	return f.spooler.bytes.Load(), f.damagedFiles
}

var errNoAnswer = store.Diagnose(context.DeadlineExceeded)

// patiently does a caller's work in its turn. It gives up once Redis has been
// silent for too long, even if that time went by in waiting for the turn.
func (f *flusher) patiently(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for wait := patience; wait > 0; wait = patience - time.Since(f.config.Store.LastAnswer()) {
			if !sleep(ctx, wait) {
				return
			}
		}
		cancel(errNoAnswer)
	}()
	err := f.inTurn(ctx, work)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errNoAnswer) {
		return errNoAnswer
	}
	return err
}

func (f *flusher) inTurn(ctx context.Context, work func(context.Context) error) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
		return work(ctx)
	case <-ctx.Done():
		return store.Diagnose(ctx.Err())
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
