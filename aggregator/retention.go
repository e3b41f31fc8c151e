package aggregator

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// RetentionOptions says how a retention table is formed. The zero value is
// daily cohorts of all active users, who return by the same event.
type RetentionOptions struct {
	// Step is Day, Week or Month.
	Step Step
	// OnlyNew leaves out users who were seen earlier in what is kept.
	OnlyNew bool
	// ReturnEvent is the event or pattern that counts as a return, if it is another one.
	ReturnEvent string
}

// Retention is a table of how many of each step's users came back in later steps.
type Retention struct {
	// Cohorts has one for each step of the window, oldest first.
	Cohorts []Cohort `json:"cohorts"`
	Coverage
}

// Cohort is the users of one step, and how many of them came back.
type Cohort struct {
	// From is the start of the step.
	From time.Time `json:"from"`
	// To is the end of the step, and is exclusive.
	To time.Time `json:"to"`
	// Size is the number of users in the cohort.
	Size int `json:"size"`
	// Returned has, at k, how many of them were active k steps later, up to the
	// window's end. Steps that have not begun are absent, not zero.
	Returned []int `json:"returned"`
	// Partial says that the last cell is still running, or that the cohort has partly expired.
	Partial bool `json:"partial"`
}

// Retention returns how many of each step's users came back in later steps.
// The window is as for [Event.Series]. Past 450 cohorts, about 100,000 cells,
// it fails with ErrLimitExceeded.
func (e *Event) Retention(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return e.retention(ctx, window, options, false)
}

// RetentionOnOrAfter is [Event.Retention], but Returned[k] counts the users who
// came back in any step from k later through the window's last.
func (e *Event) RetentionOnOrAfter(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return e.retention(ctx, window, options, true)
}

func (e *Event) retention(
	ctx context.Context, window Window, options RetentionOptions, onOrAfter bool,
) (Retention, error) {
	rules := query.CohortRules{
		Event:       e.name,
		ReturnEvent: cmp.Or(options.ReturnEvent, e.name),
		OnlyNew:     options.OnlyNew,
		OnOrAfter:   onOrAfter,
	}
	read := func(attempt *query.Attempt, unit calendar.Step) (Retention, error) {
		return readRetention(ctx, attempt, window.window, unit, rules)
	}
	return askByStep(ctx, e, options.Step, calendar.Day, ident.CheckSelector(rules.ReturnEvent), read)
}

// Curve returns, for each k, the share from 0 to 1 of users who returned k
// steps later, over all cohorts that reach that far. Cohorts weigh by their
// size, so an empty one does not lower it. A step that is still running is left
// out, since its users have not all had the time to return.
func (r Retention) Curve() []float64 {
	unfinished := 0 // cells at the end of each cohort
	if n := len(r.Cohorts); n > 0 && r.Cohorts[n-1].Partial {
		unfinished = 1
	}
	var curve []float64
	for k := 0; ; k++ {
		returned, size := 0, 0
		for _, cohort := range r.Cohorts {
			if k < len(cohort.Returned)-unfinished {
				returned += cohort.Returned[k]
				size += cohort.Size
			}
		}
		if size == 0 {
			return curve
		}
		curve = append(curve, float64(returned)/float64(size))
	}
}

// Retention is [Event.Retention] for the default event.
func (a *Aggregator) Retention(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return a.active.Retention(ctx, window, options)
}

// RetentionOnOrAfter is [Event.RetentionOnOrAfter] for the default event.
func (a *Aggregator) RetentionOnOrAfter(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return a.active.RetentionOnOrAfter(ctx, window, options)
}

func readRetention(
	ctx context.Context, attempt *query.Attempt, window calendar.Window, unit calendar.Step, rules query.CohortRules,
) (Retention, error) {
	steps, err := attempt.Steps(window, unit, query.MaxCohorts)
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
	return Retention{Cohorts: cohorts, Coverage: coverageOf(coverage)}, nil
}
