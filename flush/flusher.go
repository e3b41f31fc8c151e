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
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/spool"
	"github.com/rollcall/rollcall/internal/store"
)

const recentBytes = 64 << 20

type flusher struct {
	config flushapi.Config
	health *health
	wake   chan struct{}
	// running ends when Close begins.
	running context.Context
	stop    context.CancelFunc
	loops   sync.WaitGroup
	// eraseNotice identifies the erasures that the buffer has been cleared of.
	eraseNotice atomic.Value
	refusals    refusalWatchers

	spooler      *spooler
	damagedFiles int
	spooled      atomic.Bool // Close has left the last marks in the spool
	// flushingSince is set from the start of a regular flush until it gets through.
	flushingSince atomic.Pointer[time.Time]
	// begunFlushes numbers them, so that a caller can tell one that began after its marks.
	begunFlushes atomic.Uint64

	// turn is a lock that can be waited for with a context. Its holder may use
	// the writer and the fields below, and replace the buffer's held entries.
	turn   chan struct{}
	inSync bool // false until Sync has reached Redis, and again after a failure
	recent *buffer.Recent
	intake *intake
	// healthyAt is the time of the latest Sync, if all was well then.
	healthyAt time.Time
	// lastFlush is the latest that ran to its end.
	lastFlush struct {
		number uint64
		err    error
	}
}

// Start runs a flusher until it is closed. Only package aggregator has the
// parts that it needs.
func Start(config flushapi.Config) flushapi.Flusher {
	ctx, stop := context.WithCancel(context.Background())
	f := &flusher{
		config:  config,
		health:  newHealth(config.Log),
		wake:    make(chan struct{}, 1),
		running: ctx,
		stop:    stop,
		turn:    make(chan struct{}, 1),
		recent:  buffer.NewRecent(store.ReplayReach, recentBytes),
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
	return f.forCaller(ctx, func(ctx context.Context) error {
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

// forCaller does a caller's work in its turn. The caller stops waiting when
// ctx ends or Redis has been silent for too long, but work that has begun goes
// on: one caller's short deadline is no outage. After Close, ctx alone decides.
func (f *flusher) forCaller(ctx context.Context, work func(context.Context) error) error {
	return redisrun.WhileAnswered(ctx, f.config.Store.LastAnswer, func(ctx context.Context) error {
		if f.running.Err() != nil {
			return f.inTurn(ctx, work)
		}
		done := make(chan error, 1)
		go func() { done <- f.inTurn(ctx, func(context.Context) error { return work(f.running) }) }()
		select {
		case err := <-done:
			if errors.Is(err, context.Canceled) && ctx.Err() == nil { // by Close
				return f.inTurn(ctx, work)
			}
			return err
		case <-ctx.Done():
			return redisrun.Diagnose(ctx.Err())
		}
	})
}

func (f *flusher) inTurn(ctx context.Context, work func(context.Context) error) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
		return work(ctx)
	case <-ctx.Done():
		return redisrun.Diagnose(ctx.Err())
	}
}
