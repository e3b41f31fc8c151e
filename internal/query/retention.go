package query

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// maxCohorts makes about 100,000 cells, and covers every day kept by default.
const maxCohorts = 450

// RetentionQuestion says who forms the cohorts and what counts as a return.
type RetentionQuestion struct {
	Term
	Step        calendar.Step
	OnlyNew     bool
	ReturnEvent string
}

// Retention is a cohort for each step, oldest first.
type Retention struct {
	Cohorts []Cohort
	Coverage
}

// Cohort is the users of one step, and how many of them returned in it and in each later one.
type Cohort struct {
	From, To time.Time
	Size     int
	Returned []int
	Partial  bool
}

// Retention builds a retention table.
func (e *Engine) Retention(ctx context.Context, q RetentionQuestion) (Retention, error) {
	return answer(ctx, e, func(m moment) (Retention, error) {
		steps, span, err := m.Steps(q.Window, q.Step, m.now, maxCohorts)
		if err != nil {
			return Retention{}, err
		}
		n := len(steps)
		cohorts := make([]Cohort, n)
		for i, s := range steps {
			cohorts[i] = Cohort{From: m.Time(s.Start), To: m.Time(s.End), Returned: make([]int, n-i), Partial: s.PartlyExpired || steps[n-1].Running}
		}

		tabulate := e.tabulateActive
		if q.OnlyNew {
			tabulate = e.tabulateNew
		}
		coverage, err := tabulate(ctx, m, table{cohorts, span, stepSources(q.Event, steps, span), stepSources(q.ReturnEvent, steps, span)})
		return Retention{cohorts, coverage}, err
	})
}

// table is a retention table that is being filled.
type table struct {
	cohorts          []Cohort
	span             calendar.Span
	members, returns []source // for each step
}

func (t table) hasOwnReturns() bool { return t.members[0].Event != t.returns[0].Event }

// tabulateActive needs every step of a page at once.
func (e *Engine) tabulateActive(ctx context.Context, m moment, t table) (Coverage, error) {
	sources := t.members
	if t.hasOwnReturns() {
		sources = slices.Concat(t.members, t.returns)
	}
	r, err := e.read(ctx, m, sources, scope{bytes: tallyBytes(len(t.cohorts)) + int64(len(sources))*pageBytes})
	if err != nil {
		return Coverage{}, err
	}
	var scratch userTally
	return r.coverage(ctx, t.span, r.walkWhole(ctx, sources, r.pages(sources), func(_ bitpage.Page, users []*roaring.Bitmap) error {
		n := len(t.cohorts)
		scratch.tally(t.cohorts, users[:n], users[len(users)-n:])
		return nil
	}))
}
