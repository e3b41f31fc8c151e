package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// Series is a count for each step, oldest first.
type Series struct {
	Points []Point
	Coverage
}

// Point is the number of users in one step.
type Point struct {
	From, To time.Time
	Users    int
	Partial  bool
}

// Series runs readSeries.
func (e *Engine) Series(ctx context.Context, term Term, unit calendar.Step) (Series, error) {
	return Run(ctx, e, func(attempt *Attempt) (Series, error) { return readSeries(ctx, attempt, term, unit) })
}

// The counts of a longer series are not cached, since each change of a page looks at all of that page's results.
const (
	mostCachedSteps  = 512
	mostCachedCounts = 8192
)

// readSeries caches the count of each page of a step that is over. A chart that is
// asked for again then needs no room in the cache for the pages themselves.
func readSeries(ctx context.Context, attempt *Attempt, term Term, unit calendar.Step) (Series, error) {
	steps, err := attempt.Steps(term.Window, unit, MaxSteps)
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
	isCached := len(sources) <= mostCachedSteps && len(sources)*len(pages) <= mostCachedCounts
	counts := make([]read.Results[int], len(points))
	var unknown []store.Source
	var unknownSteps []int
	for step := range points {
		if isCached && sources[step].End <= attempt.Now.Unix() {
			counts[step], err = OpenResults[int](ctx, reading, "count", []store.Source{sources[step]}, pages)
			defer counts[step].Close()
			if err != nil {
				return Series{}, err
			}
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
	return Series{Points: points, Coverage: coverage}, err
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
func emptyPoints(attempt *Attempt, steps Steps) []Point {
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
