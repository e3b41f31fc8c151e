package main

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
)

// followLearners keeps a curve for each learner who is online, until ctx ends.
// Its cost follows the arrivals, and not the number of accounts.
func (a *app) followLearners(ctx context.Context, log *zap.Logger) {
	for fellBehind := true; fellBehind; {
		fellBehind = false
		for change, err := range a.online.Changes(ctx) {
			if err == nil {
				a.apply(change)
				continue
			}
			// The changes go on after an outage of Redis, but not for a consumer that is far behind.
			log.Warn("arrivals are not being followed", zap.Error(err))
			fellBehind = errors.Is(err, aggregator.ErrBusy)
			if fellBehind {
				a.mu.Lock()
				clear(a.curves) // the new snapshot says who is still here
				a.mu.Unlock()
			}
		}
	}
}

// apply treats the users of a snapshot like any who have joined.
//
// Every process sees every arrival. Here each has its own curves, but with a
// shared database only the one that wins "SET curve:USER 1 NX EX 60" should do the work.
func (a *app) apply(change aggregator.Change) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, userID := range change.Joined {
		a.recomputeCurve(userID)
	}
	for _, userID := range change.Left {
		delete(a.curves, userID)
	}
}

// recomputeCurve needs a.mu.
func (a *app) recomputeCurve(userID string) {
	if cards, ok := a.decks[userID]; ok {
		a.curves[userID] = cards.forgettingCurve(a.now())
	}
}
