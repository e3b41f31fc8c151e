package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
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

// Series counts a term's users step by step.
func (e *Engine) Series(ctx context.Context, term Term, step calendar.Step) (Series, error) {
	return Run(ctx, e, func(m Attempt) (Series, error) {
		s, err := m.stepping(term.Window, step, MaxSteps)
		if err != nil {
			return Series{}, err
		}
		points, sources := m.emptyPoints(s.steps), stepSources(term.Event, s.steps, s.span)
		_, coverage, err := e.readSteps(ctx, m, s, sources, 0, func(r *Reading) error { return r.countSteps(ctx, sources, points) })
		return Series{points, coverage}, err
	})
}

// The counts of a longer series are not cached, since each change of a page looks at all of that page's results.
const (
	mostCachedSteps  = 512
	mostCachedCounts = 8192
)

// countSteps caches the count of each page of a step that is over. A chart that is
// asked for again then needs no room in the cache for the pages themselves.
func (r *Reading) countSteps(ctx context.Context, sources []source, points []Point) error {
	pages := r.pages(sources)
	isCached := len(sources) <= mostCachedSteps && len(sources)*len(pages) <= mostCachedCounts
	counts := make([]read.Results[int], len(sources))
	var unknown []source
	var unknownSteps []int
	for step, s := range sources {
		if isCached && s.End <= r.now.Unix() {
			var err error
			counts[step], err = OpenResults[int](ctx, r, "count", []source{s}, pages)
			defer counts[step].Close()
			if err != nil {
				return err
			}
		}
		if sum, whole := sumOf(counts[step], pages); whole {
			points[step].Users += sum
		} else {
			unknown = append(unknown, s)
			unknownSteps = append(unknownSteps, step)
		}
	}
	return r.walk(ctx, unknown, pages, func(page bitpage.Page, source int, users bitpage.Parts) error {
		step := unknownSteps[source]
		count := bitpage.UnionSize(users)
		counts[step].Put(page, count, 0)
		points[step].Users += count
		return nil
	})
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

func (m Attempt) emptyPoints(steps []calendar.Point) []Point {
	points := make([]Point, len(steps))
	for i, s := range steps {
		points[i] = Point{From: m.Time(s.Start), To: m.Time(s.End), Partial: s.Running || s.PartlyExpired}
	}
	return points
}
