package main

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// awayFor is how long a learner must have been away for their return to be an arrival.
const awayFor = 30 * time.Minute

// keepCurvesFresh recomputes a learner's curve when they come back, until ctx ends. Its cost follows
// the arrivals, and not the number of accounts.
//
// Run it in any number of processes that share a database: each arrival goes to one of them,
// and waits in Redis while none is running.
func (a *app) keepCurvesFresh(ctx context.Context) error {
	return a.agg.Arrivals(ctx, "curves", awayFor, func(_ context.Context, arrival aggregator.Arrival) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.recomputeCurve(arrival.ID)
		return nil // an error, such as a database's, would have the arrival come again
	})
}

// recomputeCurve needs a.mu.
func (a *app) recomputeCurve(userID string) {
	if cards, ok := a.decks[userID]; ok {
		a.curves[userID] = cards.forgettingCurve(a.now())
	}
}
