package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/query"
)

// Events returns the default event and every named event that has marks, sorted.
func (a *Aggregator) Events(ctx context.Context) ([]string, error) {
	return ask(a, func() ([]string, error) { return a.engine.Events(ctx) })
}

// Days is the days on which an event has marks. An erase need not narrow them.
type Days struct {
	// First is the start of the first such day.
	First time.Time `json:"first"`
	// Last is the start of the last such day.
	Last time.Time `json:"last"`
}

// EventDays returns the days of each event that has marks in what is kept.
func (a *Aggregator) EventDays(ctx context.Context) (map[string]Days, error) {
	return ask(a, func() (map[string]Days, error) {
		found, err := engineEventDays(ctx, a.engine)
		each := make(map[string]Days, len(found))
		for event, days := range found {
			each[event] = Days(days)
		}
		return each, err
	})
}

// Days is the starts of the first and the last day that may hold an event's marks.
type rawDays struct{ First, Last time.Time }

// EventDays runs readEventDays.
func engineEventDays(ctx context.Context, e *query.Engine) (map[string]rawDays, error) {
	return query.Run(ctx, e, func(attempt *query.Attempt) (map[string]rawDays, error) { return readEventDays(ctx, attempt) })
}

func readEventDays(ctx context.Context, attempt *query.Attempt) (map[string]rawDays, error) {
	dates, err := attempt.EventDays(ctx)
	if err != nil {
		return nil, err
	}
	cal := &attempt.Calendar
	each := make(map[string]rawDays, len(dates))
	for event, days := range dates {
		each[event] = rawDays{First: cal.Time(cal.StartOf(days.First)), Last: cal.Time(cal.StartOf(days.Last))}
	}
	return each, nil
}
