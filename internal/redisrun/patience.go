package redisrun

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// RoundTripLimit is how long Redis gets to answer one pipeline.
	RoundTripLimit = 4 * time.Second
	// Patience is how long a caller waits behind others while Redis answers nobody.
	Patience = RoundTripLimit + 500*time.Millisecond
)

// bounded calls talk, and stops waiting for it when ctx ends or the limit passes, even if the client
// ignores contexts.
func bounded[T any](ctx context.Context, limit time.Duration, talk func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, Diagnose(err)
	}
	type reply struct {
		value T
		err   error
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan reply, 1)
	go func() {
		defer func() { // on this goroutine, a panic in an app's hook would end the app
			if cause := recover(); cause != nil {
				done <- reply{err: panicError(cause)}
			}
		}()
		value, err := talk(limited)
		done <- reply{value, err}
	}()
	select {
	case got := <-done:
		return got.value, Diagnose(got.err)
	case <-limited.Done():
		return zero, Diagnose(limited.Err())
	}
}

// WhileAnswered calls wait with a context that also ends once Redis has been
// silent for Patience. So a caller may queue for as long as the work ahead of
// it takes, yet hears of a hung Redis as soon as they do.
func WhileAnswered(ctx context.Context, lastAnswer func() time.Time, wait func(context.Context) error) error {
	watched, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for left := Patience; left > 0 && Sleep(watched, left); {
			left = Patience - time.Since(lastAnswer())
		}
		cancel()
	}()
	err := wait(watched)
	if errors.Is(err, context.Canceled) && watched.Err() != nil && ctx.Err() == nil {
		return Diagnose(context.DeadlineExceeded)
	}
	return err
}

// Acquire takes from a semaphore, and waits as WhileAnswered does.
func (r *Runner) Acquire(ctx context.Context, from *semaphore.Weighted, amount int64) error {
	if from.TryAcquire(amount) {
		return nil
	}
	return WhileAnswered(ctx, r.LastAnswer, func(ctx context.Context) error {
		return Diagnose(from.Acquire(ctx, amount))
	})
}

// Sleep waits, and reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
