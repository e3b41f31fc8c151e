package aggregator

import (
	"context"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// maxBreakdown is the most entries that an answer by event may be able to have: its points or its users, times its events.
const maxBreakdown = 1_000_000

// Breakdown is a [Series] that also has each event's users.
type Breakdown struct {
	// Points are oldest first. Empty steps are included, and future ones are not.
	Points []BreakdownPoint `json:"points"`
	Coverage
}

// BreakdownPoint is a [Point] that also has each event's users.
type BreakdownPoint struct {
	Point
	// Counts has the number of users of each event that has any in the step. A user who is
	// in several events counts in each, so the numbers may add up to more than Users.
	Counts map[string]int `json:"counts"`
}

// SeriesByEvent is [Event.Series] for a pattern such as "plan:*", and also counts each of its events apart, at
// far less cost than a series for each. An event's name is a pattern of one.
//
// It fails with ErrLimitExceeded if the points times the pattern's events are more than 1,000,000.
func (e *Event) SeriesByEvent(ctx context.Context, window Window, step Step) (Breakdown, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Breakdown, error) {
		term := e.term(window)
		if ident.IsPattern(term.Event) {
			return readBreakdown(ctx, attempt, term, unit)
		}
		series, err := readSeries(ctx, attempt, term, unit)
		return breakdownOfOne(term.Event, series), err
	}
	return askByStep(ctx, e, step, calendar.Minute, nil, read)
}

func breakdownOfOne(event string, series Series) Breakdown {
	points := make([]BreakdownPoint, len(series.Points))
	for i, point := range series.Points {
		points[i] = BreakdownPoint{Point: point, Counts: map[string]int{}}
		if point.Users > 0 {
			points[i].Counts[event] = point.Users
		}
	}
	return Breakdown{Points: points, Coverage: series.Coverage}
}

func readBreakdown(ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step) (Breakdown, error) {
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
	if err != nil {
		return Breakdown{}, err
	}
	sources := steps.Sources(term.Event)
	reading, err := attempt.ReadSteps(ctx, steps, sources, 0)
	if err != nil {
		return Breakdown{}, err
	}
	if events := reading.EventCount(term.Event); len(steps.Points)*events > maxBreakdown {
		return Breakdown{}, fault.New(ErrLimitExceeded,
			"%d points of %d events could be more than %d counts: use a shorter window, a coarser step or a narrower pattern",
			len(steps.Points), events, maxBreakdown)
	}
	counts, err := reading.CountStepsByEvent(ctx, sources[:len(steps.Points)])
	if err != nil {
		return Breakdown{}, err
	}
	points := make([]BreakdownPoint, len(steps.Points))
	for i, point := range emptyPoints(attempt, steps) {
		point.Users = counts[i].Users
		points[i] = BreakdownPoint{Point: point, Counts: counts[i].Each}
	}
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Breakdown{Points: points, Coverage: coverageOf(coverage)}, err
}
