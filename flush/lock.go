package flush

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// turn is all that only one goroutine at a time may use. There is one, and
// inTurn is the only way to it. Its holder may also replace the buffer's held entries.
type turn struct {
	*flusher
	writer flushapi.Writer
	bridge flushapi.Bridge // nil without one
	recent *buffer.Recent
	inSync bool // false until Sync has reached Redis, and again after a failure
	// healthyAt is the time of the latest Sync, if all was well then.
	healthyAt time.Time
	// The latest flush that ran to its end.
	lastFlush    uint64
	lastFlushErr error
}

// work is something to do with the turn, which it must not keep.
type work = func(context.Context, *turn) error

// forCaller does a caller's work in its turn. The caller stops waiting when
// ctx ends or Redis has been silent for too long, but work that has begun goes
// on: one caller's short deadline is no outage. After Close, ctx alone decides.
func (f *flusher) forCaller(ctx context.Context, do work) error {
	return redisrun.WhileAnswered(ctx, f.lastAnswer, func(ctx context.Context) error {
		if f.running.Err() != nil {
			return f.inTurn(ctx, do)
		}
		done := make(chan error, 1)
		go func() { done <- f.inTurn(ctx, func(_ context.Context, t *turn) error { return do(f.running, t) }) }()
		select {
		case err := <-done:
			if errors.Is(err, context.Canceled) && ctx.Err() == nil { // by Close
				return f.inTurn(ctx, do)
			}
			return err
		case <-ctx.Done():
			return redisrun.Diagnose(ctx.Err())
		}
	})
}

func (f *flusher) inTurn(ctx context.Context, do work) error {
	select {
	case t := <-f.turns:
		defer func() { f.turns <- t }()
		return do(ctx, t)
	case <-ctx.Done():
		return redisrun.Diagnose(ctx.Err())
	}
}
