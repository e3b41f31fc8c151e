package redisrun

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// MaxConflicts is how often a compare-and-set is tried before it fails with ErrConflict.
const MaxConflicts = 60

// ErrConflict is a compare-and-set that another process has won.
var ErrConflict = Fail(Conflict, errors.New("compare-and-set lost"))

// Retry says when to start some work over because Redis has changed under it. It is not for waiting out an outage.
type Retry struct {
	// Attempts is the most times that the work runs.
	Attempts int
	// If reports whether an error, which is not nil, calls for another attempt.
	If func(error) bool
	// Pause adds a short wait before each further attempt, for work that competes with other processes.
	Pause bool
}

// Do runs the work until it succeeds, fails in another way, or has had its attempts. It returns the last error.
// An ended context only cuts the pauses short: the work itself reports it.
func (r Retry) Do(ctx context.Context, work func() error) error {
	for attempt := 1; ; attempt++ {
		err := work()
		if err == nil || attempt >= r.Attempts || !r.If(err) {
			return err
		}
		if r.Pause {
			BackOff(ctx, attempt)
		}
	}
}

// IsStale reports whether an error has the cause [Stale].
func IsStale(err error) bool { return CauseOf(err) == Stale }

// IsConflict reports whether an error has the cause [Conflict].
func IsConflict(err error) bool { return CauseOf(err) == Conflict }

// BackOff pauses after so many conflicts, for at most 64 ms. The time is random, so that the rivals part.
func BackOff(ctx context.Context, conflicts int) {
	if conflicts > 0 {
		Sleep(ctx, rand.N(time.Millisecond<<min(conflicts-1, 6)))
	}
}
