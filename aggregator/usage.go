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
	// EvictedAt is when Redis was last found to have evicted keys, or the zero time.
	EvictedAt time.Time
}

// Usage asks Redis, in two or three round trips.
func (a *Aggregator) Usage(ctx context.Context) (Usage, error) {
	if a.closed.Load() {
		return Usage{}, ErrClosed
	}
	held, err := a.store.Usage(ctx)
	if err != nil {
		return Usage{}, err
	}
	view, err := a.pages.View(ctx, 0)
	if err != nil {
		return Usage{}, err
	}
	usage := Usage{held.Names, a.limits.Names, held.Events, a.limits.Events, held.UnfoldedBytes, held.UnfoldedAge, time.Time{}}
	if at := view.Doubts(ctx).EvictedAt; at != 0 {
		usage.EvictedAt = a.store.KnownCalendar().Time(at)
	}
	return usage, nil
}
