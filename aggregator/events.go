package aggregator

import (
	"context"
	"time"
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
		found, err := a.engine.EventDays(ctx)
		each := make(map[string]Days, len(found))
		for event, days := range found {
			each[event] = Days(days)
		}
		return each, err
	})
}
