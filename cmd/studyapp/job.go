package main

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const activeWindow = 2 * time.Hour

// refreshCurves computes a curve for each recently active learner, so its cost
// follows their number and not the number of accounts. On an error the old
// curves stay.
func (a *app) refreshCurves(ctx context.Context) error {
	active, err := a.agg.Active(ctx, aggregator.Last(activeWindow))
	if err != nil {
		return err
	}
	curves := make(map[string]curve, active.Count())
	for userID, err := range active.IDs(ctx) {
		if err != nil {
			return err
		}
		a.mu.Lock()
		if cards, ok := a.decks[userID]; ok {
			curves[userID] = cards.forgettingCurve(a.now())
		}
		a.mu.Unlock()
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.curves = curves
	return nil
}

// every calls job once per interval until ctx ends.
func every(ctx context.Context, interval time.Duration, job func()) {
	ticks := time.Tick(interval)
	for {
		select {
		case <-ticks:
			job()
		case <-ctx.Done():
			return
		}
	}
}
