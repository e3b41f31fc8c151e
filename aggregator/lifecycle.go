package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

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

// Lifecycle is [Event.Lifecycle] for the default event.
func (a *Aggregator) Lifecycle(ctx context.Context, window Window, step Step) (Lifecycle, error) {
	return a.active.Lifecycle(ctx, window, step)
}
