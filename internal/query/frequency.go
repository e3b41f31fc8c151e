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

// Frequency sorts a term's users by the number of steps that they were active in.
func (e *Engine) Frequency(ctx context.Context, term Term, step calendar.Step) (Frequency, error) {
	return Run(ctx, e, func(m Attempt) (Frequency, error) {
		s, err := m.stepping(term.Window, step, MaxSteps)
		if err != nil {
			return Frequency{}, err
		}
		n, sources := len(s.steps), stepSources(term.Event, s.steps, s.span)
		f := Frequency{Users: make([]int, n), Partial: n > 0 && (s.steps[0].PartlyExpired || s.steps[n-1].Running)}
		_, f.Coverage, err = e.readSteps(ctx, m, s, sources, VisitsBytes, func(r *Reading) error {
			return Accumulate(ctx, r, VisitsIn(sources, 1, step), r.pages(sources), NewVisits(), f.add)
		})
		return f, err
	})
}

// add moves each user of the last step up by one.
func (f Frequency) add(_ bitpage.Page, past *Visits, open []*roaring.Bitmap) {
	f.Users[0] += int(open[0].GetCardinality())
	for k, users := range past.exactly {
		again := int(users.AndCardinality(open[0]))
		f.Users[0] -= again
		f.Users[k] += int(users.GetCardinality()) - again
		f.Users[k+1] += again
	}
}
