package aggregator

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Activity is one user's calendar. Both streaks are in steps, and stay within the window.
type Activity struct {
	// Active has the start of each step that holds the user, oldest first.
	Active []time.Time `json:"active"`
	// Streak counts back from the window's last step, or from the one before
	// while the last is still running and lacks the user.
	Streak int `json:"streak"`
	// LongestStreak is the longest run of steps that hold the user.
	LongestStreak int `json:"longest_streak"`
	// StreakPartial says that the streak may be longer, since it reaches back
	// to the window's first step or to a step that has expired.
	StreakPartial bool `json:"streak_partial"`
	// LongestStreakPartial says the same of LongestStreak.
	LongestStreakPartial bool `json:"longest_streak_partial"`
	Coverage
}

// Activity returns the hours, days, weeks or months in which a user was active.
// The window is widened to whole steps. The zero Window is all that is kept at
// that step; the zero Step is Day. Past 40,000 steps it fails with ErrLimitExceeded.
func (e *Event) Activity(ctx context.Context, window Window, step Step, id string) (Activity, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Activity, error) {
		cal := &attempt.Calendar
		allKept := calendar.Between(cal.Time(cal.Oldest(unit.Tier, attempt.Now).Start), time.Time{})
		steps, err := attempt.Steps(cmp.Or(window.window, allKept), unit, maxActivitySteps)
		if err != nil {
			return Activity{}, err
		}
		return readActivity(ctx, attempt, e.term(window), steps, id)
	}
	return askByStep(ctx, e, step, calendar.Hour, ident.Check(id), read)
}

// Activity is [Event.Activity] for the default event.
func (a *Aggregator) Activity(ctx context.Context, window Window, step Step, id string) (Activity, error) {
	return a.active.Activity(ctx, window, step, id)
}

// ActivityIn is [Event.Activity] for a user in another zone than the namespace's, whose dates are marked
// with [Event.MarkOn]. The running day is the date that it is in that zone, so a streak ends at the user's own midnight.
//
// The window is read in that zone too: Period("today") is the user's date, and the zero Window ends with it.
// The answer's times are the user's midnights. The step is Day, Week or Month, since a date has no hours.
//
// It does not move marks that have a time: those count for the date that it was in the namespace's zone.
func (e *Event) ActivityIn(ctx context.Context, window Window, step Step, id string, zone *time.Location) (Activity, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Activity, error) {
		cal := &attempt.Calendar
		points, span, err := cal.StepsIn(zone, window.window, unit, attempt.Now, maxActivitySteps)
		if err != nil {
			return Activity{}, err
		}
		activity, err := readActivity(ctx, attempt, e.term(window), query.Steps{Points: points, Span: span, Unit: unit}, id)
		if err != nil {
			return Activity{}, err
		}
		for i, start := range activity.Active {
			activity.Active[i] = cal.MidnightIn(zone, start.Unix())
		}
		activity.From = cal.MidnightIn(zone, span.Start)
		activity.To = cal.MidnightIn(zone, span.End)
		return activity, nil
	}
	return askByStep(ctx, e, step, calendar.Hour, cmp.Or(ident.Check(id), checkUserZone(zone, step)), read)
}

// ActivityIn is [Event.ActivityIn] for the default event.
func (a *Aggregator) ActivityIn(ctx context.Context, window Window, step Step, id string, zone *time.Location) (Activity, error) {
	return a.active.ActivityIn(ctx, window, step, id, zone)
}

func checkUserZone(zone *time.Location, step Step) error {
	switch {
	case zone == nil:
		return fault.New(fault.ErrBadRequest, "the zone is nil: give the user's zone, or use Activity for the namespace's")
	case zone == time.Local:
		return fault.New(fault.ErrBadRequest,
			"the zone is Local, which differs between machines: give the user's zone, such as America/Los_Angeles")
	case step == Hour:
		return fault.New(fault.ErrBadRequest,
			"step=hour takes no zone, since marks for a date have no hour: use day, week or month, or leave the zone out")
	}
	return nil
}

// maxActivitySteps covers every day of the longest retention.
const maxActivitySteps = 40_000

func readActivity(ctx context.Context, attempt *query.Attempt, term query.Term, steps query.Steps, id string) (Activity, error) {
	sources := steps.Sources(term.Event)
	reading, err := attempt.Read(ctx, sources, query.OnlyIDs([]string{id}))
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
	activity := activityOf(&attempt.Calendar, steps.Points, isActive)
	coverage, err := reading.Coverage(ctx, steps.Span)
	activity.Coverage = coverageOf(coverage)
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
