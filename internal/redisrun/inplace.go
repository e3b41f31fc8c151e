package redisrun

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// A round trip has a goroutine of its own, so that its caller can stop waiting whatever the client's timeouts are.
// Beside a nearby Redis, waking that goroutine and then the caller takes half as long as the trip itself.

const (
	// nearbyTrip is the longest round trip for which saving that time is worthwhile.
	nearbyTrip = time.Millisecond
	// inPlaceLimit is how long a caller may go without noticing that its context was cancelled.
	inPlaceLimit = 100 * time.Millisecond
)

// tryInPlace makes quick calls on the caller's goroutine, if the last ones were quick indeed.
// It reports false if the calls are still to be made. A timeout here costs a connection.
func (r *Runner) tryInPlace(ctx context.Context, calls []Call) (results []Result, isDone bool) {
	client, isPlain := r.rdb.(*redis.Client)
	hasSlowCall := slices.ContainsFunc(calls, func(c Call) bool { return !c.IsQuick })
	if !isPlain || hasSlowCall || !r.isNearby.Load() || ctx.Err() != nil {
		return nil, false
	}
	limited, cancel := context.WithTimeout(ctx, inPlaceLimit)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			results, isDone = failAll(calls, Diagnose(panicError(cause))), true
		}
	}()
	deadline, _ := limited.Deadline()
	// The copy of the client shares its connections and its hooks.
	results = r.exchange(limited, client.WithTimeout(max(time.Until(deadline), time.Millisecond)), calls)
	if wholeFailure(results) != nil && time.Until(deadline) <= 0 {
		r.isNearby.Store(false)
		return nil, false
	}
	return results, true
}

func panicError(cause any) error { return fmt.Errorf("the Redis client panicked: %v", cause) }
