package query

import (
	"context"
	"time"
)

// Days is the starts of the first and the last day that may hold an event's marks.
type Days struct{ First, Last time.Time }

// EventDays runs readEventDays.
func (e *Engine) EventDays(ctx context.Context) (map[string]Days, error) {
	return Run(ctx, e, func(attempt *Attempt) (map[string]Days, error) { return readEventDays(ctx, attempt) })
}

func readEventDays(ctx context.Context, attempt *Attempt) (map[string]Days, error) {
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
