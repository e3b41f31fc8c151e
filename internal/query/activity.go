package query

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Activity is the starts of the steps that hold one user, oldest first.
type Activity struct {
	Active                []time.Time
	Streak, LongestStreak int
	// StreakPartial and LongestStreakPartial say that the run may have begun earlier.
	StreakPartial, LongestStreakPartial bool
	Coverage
}

// Activity runs readActivity.
func (e *Engine) Activity(ctx context.Context, term Term, unit calendar.Step, id string) (Activity, error) {
	return Run(ctx, e, func(attempt *Attempt) (Activity, error) { return readActivity(ctx, attempt, term, unit, id) })
}

// maxActivitySteps covers every day of the longest retention.
const maxActivitySteps = 40_000

func readActivity(
	ctx context.Context, attempt *Attempt, term Term, unit calendar.Step, id string,
) (Activity, error) {
	cal := &attempt.Calendar
	allKept := calendar.Between(cal.Time(cal.Oldest(unit.Tier, attempt.Now).Start), time.Time{})
	steps, err := attempt.Steps(cmp.Or(term.Window, allKept), unit, maxActivitySteps)
	if err != nil {
		return Activity{}, err
	}
	sources := steps.Sources(term.Event)
	reading, err := attempt.Read(ctx, sources, OnlyIDs([]string{id}))
	if err != nil {
		return Activity{}, err
	}
	isActive := make([]bool, len(sources))
	err = reading.Walk(ctx, sources, func(_ bitpage.Page, step int, users bitpage.Parts) error {
		isActive[step] = bitpage.UnionSize(users) > 0 // one user is in one page
		return nil
	})
	if err != nil {
		return Activity{}, err
	}
	activity := activityOf(cal, steps.Points, isActive)
	coverage, err := reading.Coverage(ctx, steps.Span)
	activity.Coverage = coverage
	return activity, err
}

// activityOf lists the steps in which a user was active, and finds their streaks.
func activityOf(cal *calendar.Calendar, steps []calendar.Point, isActive []bool) Activity {
	var a Activity
	for i, step := range steps {
		if !isActive[i] {
			if !step.Running { // or else the user may still come
				a.Streak = 0
				a.StreakPartial = false
			}
			continue
		}
		a.Active = append(a.Active, cal.Time(step.Start))
		if a.Streak == 0 {
			// After a raise of the retention, what is known begins later than the window does.
			a.StreakPartial = i == 0 || steps[i-1].PartlyExpired
		}
		a.Streak++
		if a.Streak > a.LongestStreak {
			a.LongestStreak = a.Streak
			a.LongestStreakPartial = a.StreakPartial
		}
	}
	return a
}
