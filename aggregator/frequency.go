package aggregator

import (
	"context"

	"github.com/rollcall/rollcall/internal/calendar"
)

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

// Frequency is [Event.Frequency] for the default event.
func (a *Aggregator) Frequency(ctx context.Context, window Window, step Step) (Frequency, error) {
	return a.active.Frequency(ctx, window, step)
}
