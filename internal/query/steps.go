package query

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// MaxSteps is the most steps that a question may have, unless it has a limit of its own.
const MaxSteps = 20_000

// Steps is a window cut into whole days, weeks or other steps.
type Steps struct {
	// Points has the steps that have begun, oldest first. A window in the future has none.
	Points []calendar.Point
	// Span is the window, widened to whole steps.
	Span calendar.Span
	Unit calendar.Step

	// isStated is false for a question's default window.
	isStated bool
}

// Steps cuts a window into steps, and refuses more than limit. The zero window is the usual one for the unit.
func (a *Attempt) Steps(window calendar.Window, unit calendar.Step, limit int) (Steps, error) {
	points, span, err := a.Calendar.Steps(window, unit, a.Now, limit)
	return Steps{Points: points, Span: span, Unit: unit, isStated: window != calendar.Window{}}, err
}

// WithEarlier puts count earlier steps before the others, or as many as are kept. The span stays as it is.
func (a *Attempt) WithEarlier(steps Steps, count int) Steps {
	steps.Points = slices.Concat(a.Calendar.StepsBefore(steps.Points, steps.Unit, count, a.Now), steps.Points)
	return steps
}

// IsPartial reports whether the last step is still running, or the first has partly expired.
func (s Steps) IsPartial() bool {
	return len(s.Points) > 0 && (s.Points[0].PartlyExpired || s.Points[len(s.Points)-1].Running)
}

// Sources returns a source for each step. Without steps it returns one
// without buckets, so that the event is still looked up.
func (s Steps) Sources(event string) []store.Source {
	if len(s.Points) == 0 {
		return []store.Source{{Event: event, Cover: calendar.Cover{Span: s.Span}}}
	}
	sources := make([]store.Source, len(s.Points))
	for i, step := range s.Points {
		sources[i] = store.Source{Event: event, Cover: step.Cover}
		// Pending marks from the part that has expired count no more than stored ones.
		sources[i].Start = step.Buckets[0].Start
	}
	return sources
}

// AllBefore returns the source of all the days that are kept before another's.
func (a *Attempt) AllBefore(source store.Source) store.Source {
	oldest := a.Calendar.Oldest(calendar.Day, a.Now).Start
	span := calendar.Span{Start: oldest, End: max(oldest, source.Start)}
	return store.Source{Event: source.Event, Cover: a.Calendar.Cover(span, a.Now)}
}

// ReadSteps is [Attempt.Read] for a question about all the users of some steps, which holds so many
// bytes. Its walks visit nothing if there are no steps, and its coverage can warn "outside_data".
func (a *Attempt) ReadSteps(ctx context.Context, steps Steps, sources []store.Source, bytes int64) (*Reading, error) {
	return a.Read(ctx, sources, Scope{Bytes: bytes, steps: &steps})
}
