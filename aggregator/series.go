package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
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

// Series is [Event.Series] for the default event.
func (a *Aggregator) Series(ctx context.Context, window Window, step Step) (Series, error) {
	return a.active.Series(ctx, window, step)
}

// readSeries caches the count of each page of a step that is over. A chart that is
// asked for again then needs no room in the cache for the pages themselves.
func readSeries(ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step) (Series, error) {
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
	if err != nil {
		return Series{}, err
	}
	sources := steps.Sources(term.Event)
	reading, err := attempt.ReadSteps(ctx, steps, sources, 0)
	if err != nil {
		return Series{}, err
	}

	counts, err := reading.CountSteps(ctx, sources[:len(steps.Points)])
	if err != nil {
		return Series{}, err
	}
	points := emptyPoints(attempt, steps)
	for i := range points {
		points[i].Users = counts[i]
	}
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Series{Points: points, Coverage: coverageOf(coverage)}, err
}

// emptyPoints returns a point without users for each step.
func emptyPoints(attempt *query.Attempt, steps query.Steps) []Point {
	points := make([]Point, len(steps.Points))
	for i, step := range steps.Points {
		points[i] = Point{
			From:    attempt.Calendar.Time(step.Start),
			To:      attempt.Calendar.Time(step.End),
			Partial: step.Running || step.PartlyExpired,
		}
	}
	return points
}
