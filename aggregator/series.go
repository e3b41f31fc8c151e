package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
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

// The counts of a longer series are not cached, since each change of a page looks at all of that page's results.
const (
	mostCachedSteps  = 512
	mostCachedCounts = 8192
)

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

	points := emptyPoints(attempt, steps)
	pages := reading.Pages(sources)
	worthCaching := len(sources) <= mostCachedSteps && len(sources)*len(pages) <= mostCachedCounts
	counts := make([]read.Results[int], len(points))
	var unknown []store.Source
	var unknownSteps []int
	for step := range points {
		if worthCaching && sources[step].End <= attempt.Now.Unix() {
			counts[step], err = query.OpenResults[int](ctx, reading, "count", []store.Source{sources[step]}, pages)
			if err != nil {
				return Series{}, err
			}
			defer counts[step].Close()
		}
		if sum, whole := sumOf(counts[step], pages); whole {
			points[step].Users = sum
		} else {
			unknown = append(unknown, sources[step])
			unknownSteps = append(unknownSteps, step)
		}
	}
	err = reading.WalkPages(ctx, unknown, pages, func(page bitpage.Page, source int, users bitpage.Parts) error {
		step := unknownSteps[source]
		count := bitpage.UnionSize(users)
		counts[step].Put(page, count, 0)
		points[step].Users += count
		return nil
	})
	if err != nil {
		return Series{}, err
	}
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Series{Points: points, Coverage: coverageOf(coverage)}, err
}

// sumOf adds up the pages' cached counts, and reports whether each has one.
func sumOf(counts read.Results[int], pages []bitpage.Page) (sum int, whole bool) {
	for _, page := range pages {
		count, found := counts.Get(page)
		if !found {
			return 0, false
		}
		sum += count
	}
	return sum, true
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
