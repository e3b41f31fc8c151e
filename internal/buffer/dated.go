package buffer

import (
	"slices"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// This file has an event's marks for a date. A date is given as its midnight in UTC; see [Entry].

const (
	// mostDateFilters keeps the search for a date's filter short while an app back-fills many dates.
	// Those that are running, of which there are at most three, get a filter all the same.
	mostDateFilters = 8
	// Once the budget of dates is down to this, the rest is for events that are not quiet.
	busyDatesBudget = filterBudget * 7 / 8
)

// dateFilter is the filter of one date's marks in the current minute.
type dateFilter struct {
	midnight int64
	filter   *filter
}

// SeenOn is Seen for a date. It reads no clock: a date has a filter only if it was accepted in this minute.
func (e *Event) SeenOn(midnight int64, id uint32) bool {
	f := e.filterOn(midnight)
	return f != nil && f.has(id)
}

// SeenNameOn is SeenName for a date.
func (e *Event) SeenNameOn(midnight int64, name string) bool {
	f := e.filterOn(midnight)
	return f != nil && f.hasName(name)
}

// SeenIntOn is SeenInt for a date.
func (e *Event) SeenIntOn(midnight, id int64) bool {
	f := e.filterOn(midnight)
	return f != nil && f.hasPacked(ident.PackInt(id))
}

// MarkOn takes a copy of any valid ID into a date.
func (e *Event) MarkOn(midnight int64, id string) error {
	b := e.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := e.beginMark(); err != nil {
		return err
	}
	e.add(When{Minute: midnight, Dated: true}, id, e.currentFilterOn(midnight))
	return nil
}

// filterOn returns the date's filter, or nil. It takes no lock.
func (e *Event) filterOn(midnight int64) *filter {
	if filters := e.dateFilters.Load(); filters != nil {
		for _, f := range *filters {
			if f.midnight == midnight {
				return f.filter
			}
		}
	}
	return nil
}

// currentFilterOn is currentFilter for a date.
func (e *Event) currentFilterOn(midnight int64) *filter {
	if f := e.filterOn(midnight); f != nil {
		return f
	}
	b := e.buffer
	var filters []dateFilter
	if known := e.dateFilters.Load(); known != nil {
		filters = *known
	}
	if len(filters) >= mostDateFilters && !calendar.Anywhere(midnight).Holds(b.minute) {
		return nil
	}
	if b.datedBudget <= busyDatesBudget && e.countMark() < quietMarks {
		return nil
	}
	f := e.newFilter(&b.datedBudget)
	if f != nil {
		e.dateFilters.Store(new(append(slices.Clip(filters), dateFilter{midnight, f})))
	}
	return f
}
