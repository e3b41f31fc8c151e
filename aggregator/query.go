package aggregator

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// ask runs one query, unless the aggregator is closed, and counts it in the stats.
// After an error it returns the zero result, whatever run has returned.
func ask[T any](a *Aggregator, run func() (T, error)) (T, error) {
	var zero T
	if a.closed.Load() {
		return zero, ErrClosed
	}
	began := time.Now()
	result, err := run()
	a.counters.queried(time.Since(began), err)
	if err != nil {
		return zero, err
	}
	return result, nil
}

func (e *Event) term(window Window) query.Term {
	return query.Term{Event: e.name, Window: window.window}
}

func (e *Event) filteredTerm(window Window) query.FilteredTerm {
	return query.FilteredTerm{Term: e.term(window), Filter: e.filter}
}

func checkIDs(ids []string) error {
	for _, id := range ids {
		if err := ident.Check(id); err != nil {
			return err
		}
	}
	return nil
}

// askByStep is ask for a question that takes a step, which may be no finer than a tier. It calls read for
// each attempt. If the question's other arguments are bad, invalid says why, and Redis is not asked.
func askByStep[T any](
	ctx context.Context, e *Event, step Step, finest calendar.Tier, invalid error,
	read func(attempt *query.Attempt, unit calendar.Step) (T, error),
) (T, error) {
	return ask(e.agg, func() (T, error) {
		unit, err := step.parse(finest)
		if err := cmp.Or(err, invalid); err != nil {
			var zero T
			return zero, err
		}
		return query.Run(ctx, e.agg.engine, e.filter, func(attempt *query.Attempt) (T, error) { return read(attempt, unit) })
	})
}

// Coverage is the time that an answer covers, in the namespace's zone, and what to know about the answer.
type Coverage struct {
	// From is the start of the window that was used.
	From time.Time `json:"from"`
	// To is its end, and is exclusive.
	To time.Time `json:"to"`
	// Warnings say why the answer may not be what it seems. Most answers have none.
	Warnings []Warning `json:"warnings,omitempty"`
}

// coverageOf copies the warnings, since the engine may give the same ones to other callers.
func coverageOf(coverage query.Coverage) Coverage {
	public := Coverage{From: coverage.From, To: coverage.To}
	for _, warning := range coverage.Warnings {
		public.Warnings = append(public.Warnings, Warning(warning))
	}
	return public
}

// Warning qualifies an answer without making it an error. Later releases may add to these codes:
//
//   - "unknown_event": the event, or one in a filter, has no marks, or the pattern matches none. For the
//     default event, the message names events that have.
//   - "outside_data": the steps of a query by step, such as a series, reach well
//     outside the days that hold marks.
//   - "data_lost": the window reaches before a time when Redis lost data. For [Connected], Redis has just
//     lost connections, and their processes are sending them again.
//   - "expired": the window reaches time that had expired before [Aggregator.SetKeep] raised the retention.
//   - "dropping": the event is being dropped, so only some of its users may be left.
//   - "evicted": the answer needs keys from before a time when Redis evicted some of their kind.
//   - "refused": marks of that time were refused at the limit of names, of events or of the buffer.
//   - "replica": Redis is a writable replica, whose data may lag.
type Warning struct {
	// Code is for programs to test.
	Code string `json:"code"`
	// Message is for people to read.
	Message string `json:"message"`
}
