package query

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// A window is well outside the data where it goes on for so many seconds after the last day, or starts so many before the first.
// The second is longer than any month, so that widening to whole steps is never the cause.
const wellAfter, wellBefore = 7 * 24 * 60 * 60, 31 * 24 * 60 * 60

// Days is the starts of the first and the last day that may hold an event's marks.
type Days struct{ First, Last time.Time }

// EventDays returns the days of each event that has marks.
func (e *Engine) EventDays(ctx context.Context) (map[string]Days, error) {
	return Run(ctx, e, func(m Attempt) (map[string]Days, error) {
		pending := e.buffer.PendingSpans() // first, so that a flush meanwhile hides none
		events, err := e.Events(ctx)
		if err != nil {
			return nil, err
		}
		view, err := e.reader.View(ctx, 0, events...)
		if err != nil {
			return nil, err
		}
		each := map[string]Days{}
		for _, event := range events {
			if days, found := m.kept(m.widened(view.Days(event), pending[event])); found {
				each[event] = Days{m.Time(m.StartOf(days.First)), m.Time(m.StartOf(days.Last))}
			}
		}
		return each, e.checkRetention(ctx, m.Calendar)
	})
}

// widened adds the days of a span, unless that is empty.
func (m Attempt) widened(days store.DayRange, span calendar.Span) store.DayRange {
	if span == (calendar.Span{}) {
		return days
	}
	return days.Widened(store.DayRange{First: m.Buckets(span.Start)[calendar.Day].Date, Last: m.Buckets(span.End - 1)[calendar.Day].Date})
}

// kept cuts off the days that have expired, and reports whether any are left.
func (m Attempt) kept(days store.DayRange) (store.DayRange, bool) {
	days.First = max(days.First, m.Oldest(calendar.Day, m.now).Date)
	return days, days.First <= days.Last
}

// daysOf returns the days that may hold a selector's marks. The reading's scope must have needed them.
func (r *Reading) daysOf(selector string) (store.DayRange, bool) {
	days := r.view.Days(selector)
	for event, span := range r.pendingSpans {
		if ident.Selects(selector, event) {
			days = r.widened(days, span)
		}
	}
	return r.kept(days)
}

// knownSince is from when the absence of a user says anything. It follows coverage, which finds the doubts.
func (r *Reading) knownSince(selector string) time.Time {
	since := max(r.OldestWhole(calendar.Day, r.now).Start, r.doubts.LostAt, r.doubts.EvictedAt)
	if days, found := r.daysOf(selector); found {
		since = max(since, r.StartOf(days.First))
	}
	return r.Time(since)
}

// outsideData warns of each selector whose marks the steps reach well past.
// A default window that starts before the first mark is only a young app.
func (r *Reading) outsideData(s Steps) (warnings []Warning) {
	for i, selector := range r.events {
		days, found := r.daysOf(selector)
		if !found || len(s.steps) == 0 {
			continue
		}
		first, end := r.StartOf(days.First), r.EndOf(days.Last)
		startsEarly := s.isStated && s.span.Start <= first-wellBefore
		if !startsEarly && min(s.span.End, r.now.Unix()) < end+wellAfter {
			continue
		}
		date := func(instant int64) string { return r.Time(instant).Format(time.DateOnly) }
		message := fmt.Sprintf("%q has marks only from %s through %s, and the time outside counts as empty", selector, date(first), date(end-1))
		// A step that the marks end in would be too low as well.
		if whole := r.StartOfStep(s.step, end); end < r.now.Unix() && whole > first {
			end = whole
		}
		if i == 0 && s.step.Tier == calendar.Day {
			message += fmt.Sprintf(": if nothing was recorded there, ask from %s to %s", date(first), date(end))
		}
		warnings = append(warnings, Warning{"outside_data", message})
	}
	return warnings
}

// Events returns the default event and every named one that has marks, sorted.
func (e *Engine) Events(ctx context.Context) ([]string, error) {
	pending := e.buffer.PendingEvents() // first, so that a flush meanwhile hides none
	stored, err := e.store.Events(ctx)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending, stored, []string{ident.DefaultEvent})))), err
}
