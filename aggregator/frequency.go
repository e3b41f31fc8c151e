package aggregator

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
)

// This file is the one to copy for a new question. It has the result, the two methods and the algorithm.
// One row in internal/api/routes.go then gives the question its route, its OpenAPI entry and its command.
// A question that needs only the count of each step can call readSeries, and has no algorithm to write.
//
// In a result, a number of users is "count" in JSON, and a value that may be missing is a pointer.
// Partial says that the value beside it may still grow, or has lost expired time.

// Frequency sorts a window's users by how often they came.
type Frequency struct {
	// Users has an entry for each step that has begun: Users[k] were active in exactly k+1 steps.
	Users []int `json:"users"`
	// Partial says that the last step is still running, or that the first has partly expired.
	Partial bool `json:"partial"`
	Coverage
}

// Frequency returns how many users were active in one of the window's days, weeks
// or months, how many in two, and so on. The window and the limit are as for [Event.Series].
func (e *Event) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Frequency, error) {
		return readFrequency(ctx, attempt, e.term(window), unit)
	}
	return askByStep(ctx, e, step, calendar.Day, nil, read)
}

// Frequency is [Event.Frequency] for the default event.
func (a *Aggregator) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	return a.active.Frequency(ctx, window, step)
}

// readFrequency is one attempt at [Event.Frequency]. Package query describes the steps that it takes.
func readFrequency(ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step) (Frequency, error) {
	// Cut the window into steps, and name the buckets of each.
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
	if err != nil {
		return Frequency{}, err
	}
	sources := steps.Sources(term.Event)

	// Look at the buffer and at Redis, and say how much memory the work takes.
	reading, err := attempt.ReadSteps(ctx, steps, sources, query.VisitsBytes)
	if err != nil {
		return Frequency{}, err
	}

	// Go through the users, page by page. Accumulate caches what it finds in all steps but the last.
	// The plain way, without a cache, is reading.Walk(ctx, sources, visit), as in readActivity.
	const openSteps = 1 // how many steps at the end are not cached; last has a bitmap for each
	users := make([]int, len(steps.Points))
	addPage := func(_ bitpage.Page, earlier *query.Visits, last []*roaring.Bitmap) {
		histogram := earlier.Histogram(last[0])[1:]
		for k := range min(len(users), len(histogram)) {
			users[k] += histogram[k]
		}
	}
	sequence := query.VisitsIn(sources, openSteps, unit)
	if err := query.Accumulate(ctx, reading, sequence, reading.Pages(sources), query.NewVisits, addPage); err != nil {
		return Frequency{}, err
	}

	// End with the edges and the warnings.
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Frequency{Users: users, Partial: steps.IsPartial(), Coverage: coverageOf(coverage)}, err
}
