package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

// Series is a count for each step of a window.
type Series struct {
	// Points are oldest first. Empty steps are included, and future ones are not.
	Points []Point `json:"points"`
	Coverage
}

// Point is the number of distinct users in one step.
type Point struct {
	// From is the start of the step.
	From time.Time `json:"from"`
	// To is the end of the step, and is exclusive.
	To time.Time `json:"to"`
	// Users counts each user once.
	Users int `json:"count"`
	// Partial says that the step is still running or has partly expired.
	Partial bool `json:"partial"`
}

// Series counts users step by step: with Day, Week or Month it gives DAU, WAU
// or MAU. The window is widened to whole steps. The zero Window is the last
// 120 minutes, 24 hours, 30 days, 12 weeks or 12 months, as far as they are
// kept; the zero Step is Day.
//
// It fails with ErrBadWindow if the step is finer than what is kept for the
// window, and with ErrLimitExceeded past 20,000 points.
func (e *Event) Series(ctx context.Context, window Window, step Step) (Series, error) {
	return e.RollingSeries(ctx, window, step, 1)
}

// RollingSeries is [Event.Series], but each point counts the users of so many steps,
// ending with its own: 28 days give a monthly figure for each day. A point is also
// Partial where those reach before what is kept. Past 20,000 steps it fails with ErrLimitExceeded.
func (e *Event) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	return askByStep(e.agg, step, calendar.Minute, func(step calendar.Step) (Series, error) {
		found, err := e.agg.engine.RollingSeries(ctx, e.term(window), step, steps)
		points := make([]Point, len(found.Points))
		for i, point := range found.Points {
			points[i] = Point(point)
		}
		return Series{points, coverageOf(found.Coverage)}, err
	})
}

// Series is [Event.Series] for the default event.
func (a *Aggregator) Series(ctx context.Context, window Window, step Step) (Series, error) {
	return a.active.Series(ctx, window, step)
}

// RollingSeries is [Event.RollingSeries] for the default event.
func (a *Aggregator) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	return a.active.RollingSeries(ctx, window, step, steps)
}
