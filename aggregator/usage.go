package aggregator

import (
	"context"
	"time"
)

// Usage is what the whole namespace holds in Redis, beside this process's limits.
type Usage struct {
	// Names are the IDs that are not integers below 2^28. See [Aggregator.Reclaim].
	Names, MaxNames int
	// Events are the named ones. See [Aggregator.DropEvent].
	Events, MaxEvents int
	// UnfoldedBytes is the size of the journals' records that are still to be folded. UnfoldedAge
	// is how long this process has known of the oldest of them, and so at most that record's age.
	UnfoldedBytes int64
	UnfoldedAge   time.Duration
}

// Usage asks Redis, in one round trip.
func (a *Aggregator) Usage(ctx context.Context) (Usage, error) {
	if a.closed.Load() {
		return Usage{}, ErrClosed
	}
	held, err := a.store.Usage(ctx)
	if err != nil {
		return Usage{}, err
	}
	return Usage{held.Names, a.limits.Names, held.Events, a.limits.Events, held.UnfoldedBytes, held.UnfoldedAge}, nil
}
