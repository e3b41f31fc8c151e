package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

// RetentionQuestion says who forms the cohorts and what counts as a return.
type RetentionQuestion struct {
	Term
	Step        calendar.Step
	OnlyNew     bool
	ReturnEvent string
	// OnOrAfter makes a return count for all the steps before it too.
	OnOrAfter bool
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
	return Run(ctx, e, func(m Attempt) (Retention, error) {
		s, err := m.stepping(q.Window, q.Step, MaxCohorts)
		if err != nil {
			return Retention{}, err
		}
		t := m.table(q, s)
		tabulate, bytes := t.tabulateWhole, t.wholeBytes()
		if q.OnlyNew && !q.OnOrAfter {
			tabulate, bytes = t.tabulateNew, newcomersBytes
		}
		_, coverage, err := e.readSteps(ctx, m, s, t.sources, bytes, func(r *Reading) error { return tabulate(ctx, r) })
		return Retention{t.cohorts, coverage}, err
	})
}
