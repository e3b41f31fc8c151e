package query

import (
	"context"

	"github.com/rollcall/rollcall/internal/calendar"
)

const MaxSteps = 20_000

// Steps is a window cut into the steps that have begun.
type Steps struct {
	step  calendar.Step
	steps []calendar.Point
	span  calendar.Span
	// isStated is false for a query's default window.
	isStated bool
}

func (m Attempt) stepping(window calendar.Window, step calendar.Step, limit int) (Steps, error) {
	steps, span, err := m.Steps(window, step, m.now, limit)
	return Steps{step, steps, span, window != calendar.Window{}}, err
}

// readSteps reads the sources, and has work go through them unless there are no steps. Work may hold so many bytes.
func (e *Engine) readSteps(ctx context.Context, m Attempt, s Steps, sources []source, bytes int64, work func(*Reading) error) (*Reading, Coverage, error) {
	r, err := e.read(ctx, m, sources, Scope{bytes: bytes, needsDays: true})
	if err != nil {
		return nil, Coverage{}, err
	} else if len(s.steps) > 0 {
		err = work(r)
	}
	coverage, err := r.coverage(ctx, s.span, err)
	coverage.Warnings = append(coverage.Warnings, r.outsideData(s)...)
	return r, coverage, err
}

// stepSources returns a source for each step. Without steps it returns one
// without buckets, so that the event is still looked up.
func stepSources(event string, steps []calendar.Point, span calendar.Span) []source {
	if len(steps) == 0 {
		return []source{{Event: event, Cover: calendar.Cover{Span: span}}}
	}
	sources := make([]source, len(steps))
	for i, step := range steps {
		sources[i] = source{Event: event, Cover: step.Cover}
		// Local marks from the part that has expired count no more than stored ones.
		sources[i].Start = step.Buckets[0].Start
	}
	return sources
}

// allBefore returns the source of all the days that are kept before another's.
func (m Attempt) allBefore(s source) source {
	oldest := m.Oldest(calendar.Day, m.now).Start
	return source{Event: s.Event, Cover: m.Cover(calendar.Span{Start: oldest, End: max(oldest, s.Start)}, m.now)}
}
