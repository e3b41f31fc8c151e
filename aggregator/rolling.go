package aggregator

import (
	"context"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// RollingSeries is [Event.Series], but each point counts the users of so many steps,
// ending with its own: 28 days give a monthly figure for each day. A point is also
// Partial where those reach before what is kept. Past 20,000 steps it fails with ErrLimitExceeded.
func (e *Event) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Series, error) {
		return readRolling(ctx, attempt, e.term(window), unit, steps)
	}
	return askByStep(ctx, e, step, calendar.Minute, checkRolling(steps), read)
}

// RollingSeries is [Event.RollingSeries] for the default event.
func (a *Aggregator) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	return a.active.RollingSeries(ctx, window, step, steps)
}

func checkRolling(width int) error {
	if width < 1 {
		return fault.New(ErrBadRequest, "rolling is %d: use a number of steps from 1 to %d", width, query.MaxSteps)
	}
	if width > query.MaxSteps {
		return fault.New(ErrLimitExceeded,
			"rolling is %d: use at most %d steps, or a coarser step", width, query.MaxSteps)
	}
	return nil
}

// readRolling counts, for each step, the users of that step and of those before it, width in all.
func readRolling(
	ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step, width int,
) (Series, error) {
	if width == 1 {
		return readSeries(ctx, attempt, term, unit)
	}
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
	if err != nil {
		return Series{}, err
	}
	all := attempt.WithEarlier(steps, width-1)
	earlier := len(all.Points) - len(steps.Points) // fewer than asked for where they have expired
	points := emptyPoints(attempt, steps)
	for i := range points {
		first := earlier + i - (width - 1)
		if first < 0 || all.Points[first].PartlyExpired {
			points[i].Partial = true
		}
	}

	sources := all.Sources(term.Event)
	reading, err := attempt.ReadSteps(ctx, steps, sources, query.RollingBytes(width))
	if err != nil {
		return Series{}, err
	}
	counts, err := reading.CountRolling(ctx, sources, unit, width)
	if err != nil {
		return Series{}, err
	}
	for i := range points {
		points[i].Users = counts[earlier+i]
	}
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Series{Points: points, Coverage: coverageOf(coverage)}, err
}
