package query

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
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
	return answer(ctx, e, func(m moment) (Series, error) {
		s, err := m.stepping(term.Window, step, maxPoints)
		if err != nil {
			return Series{}, err
		}
		points, sources := m.emptyPoints(s.steps), stepSources(term.Event, s.steps, s.span)
		_, coverage, err := e.readSteps(ctx, m, s, sources, 0, func(r *reading) error { return r.countSteps(ctx, sources, points) })
		return Series{points, coverage}, err
	})
}

// A longer series gets no memos, since each change of a page looks at all of that page's.
const mostMemoSteps, mostCountMemos = 512, 8192

// countSteps remembers the count of each page of a step that is over. A chart
// that is asked for again then needs no room in the cache for the pages themselves.
func (r *reading) countSteps(ctx context.Context, sources []source, points []Point) error {
	pages := r.pages(sources)
	var unknown []source
	var steps []int
	known := make([]memos, len(sources))
	for step, s := range sources {
		if s.End <= r.now.Unix() && len(sources) <= mostMemoSteps && len(sources)*len(pages) <= mostCountMemos {
			var err error
			known[step], err = r.recallSpan(ctx, "count", []source{s}, pages)
			defer known[step].close()
			if err != nil {
				return err
			}
		}
		if slices.ContainsFunc(pages, func(page bitpage.Page) bool { return known[step][page].value == nil }) {
			unknown, steps = append(unknown, s), append(steps, step)
			continue
		}
		for _, page := range pages {
			points[step].Users += known[step][page].value.(int)
		}
	}
	return r.walk(ctx, unknown, pages, func(page bitpage.Page, source int, users bitpage.Parts) error {
		count := bitpage.UnionSize(users)
		if keep := known[steps[source]][page].keep; keep != nil {
			keep(count, 0)
		}
		points[steps[source]].Users += count
		return nil
	})
}

func (m moment) emptyPoints(steps []calendar.Point) []Point {
	points := make([]Point, len(steps))
	for i, s := range steps {
		points[i] = Point{From: m.Time(s.Start), To: m.Time(s.End), Partial: s.Running || s.PartlyExpired}
	}
	return points
}
