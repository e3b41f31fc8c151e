package query

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Frequency has, at k, the number of users who were active in exactly k+1 steps.
type Frequency struct {
	Users   []int
	Partial bool
	Coverage
}

// Frequency runs readFrequency.
func (e *Engine) Frequency(ctx context.Context, term Term, unit calendar.Step) (Frequency, error) {
	return Run(ctx, e, func(attempt *Attempt) (Frequency, error) { return readFrequency(ctx, attempt, term, unit) })
}

// readFrequency is one attempt at [Event.Frequency]. It shows the steps of every question, which package query lists.
func readFrequency(ctx context.Context, attempt *Attempt, term Term, unit calendar.Step) (Frequency, error) {
	// Cut the window into steps, and name the buckets of each.
	steps, err := attempt.Steps(term.Window, unit, MaxSteps)
	if err != nil {
		return Frequency{}, err
	}
	sources := steps.Sources(term.Event)

	// Look at the buffer and at Redis, and say how much memory the work takes.
	reading, err := attempt.ReadSteps(ctx, steps, sources, VisitsBytes)
	if err != nil {
		return Frequency{}, err
	}

	// Go through the users, page by page. Accumulate caches what it finds in all steps but the last.
	// The plain way, without a cache, is reading.Walk(ctx, sources, visit), as in readActivity.
	users := make([]int, len(steps.Points))
	addPage := func(_ bitpage.Page, earlier *Visits, last []*roaring.Bitmap) {
		users[0] += int(last[0].GetCardinality())
		for k, visitors := range earlier.Exactly {
			again := int(visitors.AndCardinality(last[0])) // these move up by one
			users[0] -= again
			users[k] += int(visitors.GetCardinality()) - again
			users[k+1] += again
		}
	}
	sequence := VisitsIn(sources, 1, unit)
	if err := Accumulate(ctx, reading, sequence, reading.Pages(sources), NewVisits(), addPage); err != nil {
		return Frequency{}, err
	}

	// End with the edges and the warnings.
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Frequency{Users: users, Partial: steps.IsPartial(), Coverage: coverage}, err
}
