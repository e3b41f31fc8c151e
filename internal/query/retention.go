package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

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

// Retention runs readRetention.
func (e *Engine) Retention(ctx context.Context, window calendar.Window, unit calendar.Step, rules CohortRules) (Retention, error) {
	return Run(ctx, e, func(attempt *Attempt) (Retention, error) { return readRetention(ctx, attempt, window, unit, rules) })
}

func readRetention(
	ctx context.Context, attempt *Attempt, window calendar.Window, unit calendar.Step, rules CohortRules,
) (Retention, error) {
	steps, err := attempt.Steps(window, unit, MaxCohorts)
	if err != nil {
		return Retention{}, err
	}
	counts, coverage, err := attempt.CountCohorts(ctx, steps, rules)
	if err != nil {
		return Retention{}, err
	}
	cohorts := make([]Cohort, len(steps.Points))
	for i, step := range steps.Points {
		cohorts[i] = Cohort{
			From:     attempt.Calendar.Time(step.Start),
			To:       attempt.Calendar.Time(step.End),
			Size:     counts[i].Size,
			Returned: counts[i].Returned,
			Partial:  step.PartlyExpired || steps.Points[len(steps.Points)-1].Running,
		}
	}
	return Retention{Cohorts: cohorts, Coverage: coverage}, nil
}
