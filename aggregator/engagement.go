package aggregator

import (
	"context"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Activity is one user's calendar. Both streaks are in steps, and stay within the window. One is partial,
// and so may be longer, if it reaches back to the window's first step or to a step that has expired.
//
//	Active               []time.Time // the start of each step that holds the user, oldest first
//	Streak               int         // back from the window's last step, or from the one before while the last is running and lacks the user
//	LongestStreak        int
//	StreakPartial        bool
//	LongestStreakPartial bool
//	Coverage
type Activity = query.Activity

// Activity returns the hours, days, weeks or months in which a user was active.
// The window is widened to whole steps. The zero Window is all that is kept at
// that step; the zero Step is Day. Past 40,000 steps it fails with ErrLimitExceeded.
func (e *Event) Activity(ctx context.Context, window Window, step Step, id string) (Activity, error) {
	return askByStep(e.agg, step, calendar.Hour, func(step calendar.Step) (Activity, error) {
		if err := ident.Check(id); err != nil {
			return Activity{}, err
		}
		return e.agg.engine.Activity(ctx, e.term(window), step, id)
	})
}

// Frequency sorts a window's users by how often they came. It has an entry for each step that has begun.
//
//	Users   []int // Users[k] were active in exactly k+1 steps
//	Partial bool  // the last step is still running, or the first has partly expired
//	Coverage
type Frequency = query.Frequency

// Frequency returns how many users were active in one of the window's days, weeks
// or months, how many in two, and so on. The window and the limit are as for [Event.Series].
func (e *Event) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	return askByStep(e.agg, step, calendar.Day, func(step calendar.Step) (Frequency, error) {
		return e.agg.engine.Frequency(ctx, e.term(window), step)
	})
}

// Lifecycle has a point for each step of a window. Nothing is known of the time before
// KnownSince, so a user who was active only then is new again.
//
//	Points     []LifecyclePoint // oldest first
//	KnownSince time.Time        // the latest of the oldest kept day, the event's first day and any loss of data
//	Coverage
type Lifecycle = query.Lifecycle

// LifecyclePoint splits the users of one step into three, and counts those who stayed away.
//
//	From, To    time.Time
//	New         int  // in no earlier step that is kept
//	Returning   int  // in the step before too
//	Resurrected int  // in an earlier step, but not in the one before
//	Dormant     int  // in the step before, but not in this one
//	Partial     bool // the step is still running, or it or the one before has expired, wholly or in part
type LifecyclePoint = query.LifecyclePoint

// Lifecycle returns the new, returning, resurrected and dormant users of each day, week or month.
// The first point looks before the window like any other. The window and the limit are as for [Event.Series].
func (e *Event) Lifecycle(ctx context.Context, window Window, step Step) (Lifecycle, error) {
	return askByStep(e.agg, step, calendar.Day, func(step calendar.Step) (Lifecycle, error) {
		return e.agg.engine.Lifecycle(ctx, e.term(window), step)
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
