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

// Activity is [Event.Activity] for the default event.
func (a *Aggregator) Activity(ctx context.Context, window Window, step Step, id string) (Activity, error) {
	return a.active.Activity(ctx, window, step, id)
}
