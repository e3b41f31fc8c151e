package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

const maxPoints = 20_000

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
		steps, span, err := m.Steps(term.Window, step, m.now, maxPoints)
		if err != nil {
			return Series{}, err
		}
		points := make([]Point, len(steps))
		for i, s := range steps {
			points[i] = Point{From: m.Time(s.Start), To: m.Time(s.End), Partial: s.Running || s.PartlyExpired}
		}
		sources := stepSources(term.Event, steps, span)
		r, err := e.read(ctx, m, sources, scope{})
		if err != nil {
			return Series{}, err
		}
		coverage, err := r.coverage(ctx, span, r.walk(ctx, sources[:len(points)], r.pages(sources), func(_ bitpage.Page, step int, users bitpage.Parts) error {
			points[step].Users += bitpage.UnionSize(users)
			return nil
		}))
		return Series{points, coverage}, err
	})
}

// stepSources returns a source for each step. Without steps it returns one
// without buckets, so that the event is still looked up.
func stepSources(event string, steps []calendar.Point, span calendar.Span) []source {
	if len(steps) == 0 {
		return []source{{Event: event, Cover: calendar.Cover{Span: span}}}
	}
	sources := make([]source, len(steps))
	for i, step := range steps {
		sources[i] = source{Event: event, Cover: step.Cover}
		// Local marks from the part that has expired count no more than stored ones.
		sources[i].Start = step.Buckets[0].Start
	}
	return sources
}
