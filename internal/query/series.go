package query

import (
	"context"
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
		_, coverage, err := e.readSteps(ctx, m, s, sources, 0, func(r *reading) error {
			return r.walk(ctx, sources, r.pages(sources), func(_ bitpage.Page, step int, users bitpage.Parts) error {
				points[step].Users += bitpage.UnionSize(users)
				return nil
			})
		})
		return Series{points, coverage}, err
	})
}

func (m moment) emptyPoints(steps []calendar.Point) []Point {
	points := make([]Point, len(steps))
	for i, s := range steps {
		points[i] = Point{From: m.Time(s.Start), To: m.Time(s.End), Partial: s.Running || s.PartlyExpired}
	}
	return points
}
