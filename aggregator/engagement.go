package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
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
	return askByStep(e.agg, step, calendar.Hour, func(step calendar.Step) (Activity, error) {
		if err := ident.Check(id); err != nil {
			return Activity{}, err
		}
		found, err := e.agg.engine.Activity(ctx, e.term(window), step, id)
		return Activity{found.Active, found.Streak, found.LongestStreak, found.StreakPartial, found.LongestStreakPartial, coverageOf(found.Coverage)}, err
	})
}

// Frequency sorts a window's users by how often they came.
type Frequency struct {
	// Users has an entry for each step that has begun: Users[k] were active in exactly k+1 steps.
	Users []int `json:"users"`
	// Partial says that the last step is still running, or that the first has partly expired.
	Partial bool `json:"partial"`
	Coverage
}

// Frequency returns how many users were active in one of the window's days, weeks
// or months, how many in two, and so on. The window and the limit are as for [Event.Series].
func (e *Event) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	return askByStep(e.agg, step, calendar.Day, func(step calendar.Step) (Frequency, error) {
		found, err := e.agg.engine.Frequency(ctx, e.term(window), step)
		return Frequency{found.Users, found.Partial, coverageOf(found.Coverage)}, err
	})
}

// Lifecycle sorts the users of each step of a window by when they were active before it.
type Lifecycle struct {
	// Points has one for each step, oldest first.
	Points []LifecyclePoint `json:"points"`
	// KnownSince is the latest of the oldest kept day, the event's first day and any loss of data.
	// Nothing is known of the time before it, so a user who was active only then is new again.
	KnownSince time.Time `json:"known_since"`
	Coverage
}

// LifecyclePoint splits the users of one step into three, and counts those who stayed away.
type LifecyclePoint struct {
	// From is the start of the step.
	From time.Time `json:"from"`
	// To is the end of the step, and is exclusive.
	To time.Time `json:"to"`
	// New users are in no earlier step that is kept.
	New int `json:"new"`
	// Returning users are in the step before too.
	Returning int `json:"returning"`
	// Resurrected users are in an earlier step, but not in the one before.
	Resurrected int `json:"resurrected"`
	// Dormant users are in the step before, but not in this one.
	Dormant int `json:"dormant"`
	// Partial says that the step is still running, or that it or the one before has expired, wholly or in part.
	Partial bool `json:"partial"`
}

// Lifecycle returns the new, returning, resurrected and dormant users of each day, week or month.
// The first point looks before the window like any other. The window and the limit are as for [Event.Series].
func (e *Event) Lifecycle(ctx context.Context, window Window, step Step) (Lifecycle, error) {
	return askByStep(e.agg, step, calendar.Day, func(step calendar.Step) (Lifecycle, error) {
		found, err := e.agg.engine.Lifecycle(ctx, e.term(window), step)
		points := make([]LifecyclePoint, len(found.Points))
		for i, point := range found.Points {
			points[i] = LifecyclePoint(point)
		}
		return Lifecycle{points, found.KnownSince, coverageOf(found.Coverage)}, err
	})
}

// Activity is [Event.Activity] for the default event.
func (a *Aggregator) Activity(ctx context.Context, window Window, step Step, id string) (Activity, error) {
	return a.active.Activity(ctx, window, step, id)
}

// Frequency is [Event.Frequency] for the default event.
func (a *Aggregator) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	return a.active.Frequency(ctx, window, step)
}

// Lifecycle is [Event.Lifecycle] for the default event.
func (a *Aggregator) Lifecycle(ctx context.Context, window Window, step Step) (Lifecycle, error) {
	return a.active.Lifecycle(ctx, window, step)
}
