package aggregator

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
)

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
	return askByStep(e.agg, step, calendar.Day, func(step calendar.Step) (Frequency, error) {
		found, err := engineFrequency(ctx, e.agg.engine, e.term(window), step)
		return Frequency{found.Users, found.Partial, coverageOf(found.Coverage)}, err
	})
}

// Frequency is [Event.Frequency] for the default event.
func (a *Aggregator) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	return a.active.Frequency(ctx, window, step)
}

// Frequency has, at k, the number of users who were active in exactly k+1 steps.
type rawFrequency struct {
	Users   []int
	Partial bool
	query.Coverage
}

// Frequency runs readFrequency.
func engineFrequency(ctx context.Context, e *query.Engine, term query.Term, unit calendar.Step) (rawFrequency, error) {
	return query.Run(ctx, e, func(attempt *query.Attempt) (rawFrequency, error) { return readFrequency(ctx, attempt, term, unit) })
}

// readFrequency is one attempt at [Event.Frequency]. It shows the steps of every question, which package query lists.
func readFrequency(ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step) (rawFrequency, error) {
	// Cut the window into steps, and name the buckets of each.
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
	if err != nil {
		return rawFrequency{}, err
	}
	sources := steps.Sources(term.Event)

	// Look at the buffer and at Redis, and say how much memory the work takes.
	reading, err := attempt.ReadSteps(ctx, steps, sources, query.VisitsBytes)
	if err != nil {
		return rawFrequency{}, err
	}

	// Go through the users, page by page. Accumulate caches what it finds in all steps but the last.
	// The plain way, without a cache, is reading.Walk(ctx, sources, visit), as in readActivity.
	users := make([]int, len(steps.Points))
	addPage := func(_ bitpage.Page, earlier *query.Visits, last []*roaring.Bitmap) {
		users[0] += int(last[0].GetCardinality())
		for k, visitors := range earlier.Exactly {
			again := int(visitors.AndCardinality(last[0])) // these move up by one
			users[0] -= again
			users[k] += int(visitors.GetCardinality()) - again
			users[k+1] += again
		}
	}
	sequence := query.VisitsIn(sources, 1, unit)
	if err := query.Accumulate(ctx, reading, sequence, reading.Pages(sources), query.NewVisits(), addPage); err != nil {
		return rawFrequency{}, err
	}

	// End with the edges and the warnings.
	coverage, err := reading.Coverage(ctx, steps.Span)
	return rawFrequency{Users: users, Partial: steps.IsPartial(), Coverage: coverage}, err
}
