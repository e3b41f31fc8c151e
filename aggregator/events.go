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
		return query.Run(ctx, a.engine, query.Filter{}, func(attempt *query.Attempt) (map[string]Days, error) {
			return readEventDays(ctx, attempt)
		})
	})
}

func readEventDays(ctx context.Context, attempt *query.Attempt) (map[string]Days, error) {
	dates, err := attempt.EventDays(ctx)
	if err != nil {
		return nil, err
	}
	cal := &attempt.Calendar
	each := make(map[string]Days, len(dates))
	for event, days := range dates {
		each[event] = Days{First: cal.Time(cal.StartOf(days.First)), Last: cal.Time(cal.StartOf(days.Last))}
	}
	return each, nil
}
