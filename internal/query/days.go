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

// A window is well outside the data if it goes on for wellAfter seconds after the last day with marks, or starts
// wellBefore the first. That is as long as any month, so that widening to whole steps is never the cause.
const (
	wellAfter  = 7 * 24 * 60 * 60
	wellBefore = 31 * 24 * 60 * 60
)

// Events returns the default event and every named one that has marks, sorted.
func (e *Engine) Events(ctx context.Context) ([]string, error) {
	pending := e.buffer.PendingEvents() // first, so that a flush meanwhile hides none
	stored, err := e.store.Events(ctx)
	return sortedUnion(pending, stored, []string{ident.DefaultEvent}), err
}

// EventDays returns, for each event that has marks, the first and the last day that may hold them.
func (a *Attempt) EventDays(ctx context.Context) (map[string]store.DayRange, error) {
	pending := a.engine.buffer.PendingSpans(&a.Calendar) // first, so that a flush meanwhile hides none
	events, err := a.engine.Events(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := a.engine.reader.Begin(ctx, 0, events...)
	if err != nil {
		return nil, err
	}
	each := map[string]store.DayRange{}
	for _, event := range events {
		if days, found := a.keptDays(a.withDaysOf(stored.Days(event), pending[event])); found {
			each[event] = days
		}
	}
	return each, a.checkCalendar(ctx)
}

// withDaysOf widens some days to take in a span, unless that is empty.
func (a *Attempt) withDaysOf(days store.DayRange, span calendar.Span) store.DayRange {
	if span == (calendar.Span{}) {
		return days
	}
	return days.Widened(store.DayRange{
		First: a.Calendar.Buckets(span.Start)[calendar.Day].Date,
		Last:  a.Calendar.Buckets(span.End - 1)[calendar.Day].Date,
	})
}

// keptDays cuts off the days that have expired, and reports whether any are left.
func (a *Attempt) keptDays(days store.DayRange) (store.DayRange, bool) {
	days.First = max(days.First, a.Calendar.Oldest(calendar.Day, a.Now).Date)
	return days, days.First <= days.Last
}

// daysOf returns the days that may hold a selector's marks. It is for a reading of steps.
func (r *Reading) daysOf(selector string) (store.DayRange, bool) {
	return r.attempt.keptDays(r.attempt.withPendingDays(r.stored.Days(selector), selector, r.pendingSpans))
}

// endOf returns where a span ends in an answer about some selectors. An endless one
// ends with today, or with the last day on which they have marks if that is later.
func (r *Reading) endOf(span calendar.Span, selectors ...string) int64 {
	if span.End != calendar.Endless {
		return span.End
	}
	cal := &r.attempt.Calendar
	last := cal.DateAt(r.attempt.Now)
	// Many names are read by a pattern over them, and the reading then knows only the pattern's days.
	isInPattern := func(selector string) bool { return r.stored.Days(selector).Last == 0 && r.stored.Knows(selector) }
	if slices.ContainsFunc(selectors, isInPattern) {
		selectors = slices.Concat(selectors, r.selectors)
	}
	for _, selector := range selectors {
		last = max(last, r.stored.Days(selector).Last, r.lastPendingDate(selector))
	}
	return cal.EndOf(min(last, cal.LastDay(r.attempt.Now)))
}

// lastPendingDate returns the latest date for which the reading has a selector's undelivered marks, or 0.
func (r *Reading) lastPendingDate(selector string) (last calendar.Date) {
	for _, minutes := range r.pending[selector] {
		for _, pending := range minutes {
			last = max(last, pending.date)
		}
	}
	return last
}

// lastMarkedDay returns the last day that may hold a selector's marks, in Redis or pending, or 0. It needs no reading.
func (a *Attempt) lastMarkedDay(ctx context.Context, selector string) (calendar.Date, error) {
	pending := a.engine.buffer.PendingSpans(&a.Calendar) // first, so that a flush meanwhile hides none
	stored, err := a.engine.reader.Begin(ctx, 0, selector)
	if err != nil {
		return 0, err
	}
	defer stored.End()
	return a.withPendingDays(stored.Days(selector), selector, pending).Last, nil
}

// withPendingDays widens some days to take in the spans of a selector's undelivered marks.
func (a *Attempt) withPendingDays(days store.DayRange, selector string, pending map[string]calendar.Span) store.DayRange {
	for event, span := range pending {
		if ident.Selects(selector, event) {
			days = a.withDaysOf(days, span)
		}
	}
	return days
}

// KnownSince returns the time from which a user's absence from an event says anything: the latest
// of the oldest kept day, the event's first day and any loss of data. It is for a reading of steps.
func (r *Reading) KnownSince(ctx context.Context, selector string) time.Time {
	cal := &r.attempt.Calendar
	stored := r.storedWarnings(ctx)
	since := max(cal.OldestWhole(calendar.Day, r.attempt.Now).Start, stored.LostAt, stored.EvictedAt)
	if days, found := r.daysOf(selector); found {
		since = max(since, cal.StartOf(days.First))
	}
	return cal.Time(since)
}

// warnOfOutsideData warns of each selector whose marks the steps reach well past.
func (r *Reading) warnOfOutsideData(coverage *Coverage) {
	steps := r.steps
	if len(steps.Points) == 0 {
		return
	}
	cal := &r.attempt.Calendar
	now := r.attempt.Now.Unix()
	date := func(instant int64) string { return cal.Time(instant).Format(time.DateOnly) }
	began := steps.Span.Start
	for i, selector := range r.selectors {
		days, found := r.daysOf(selector)
		if !found {
			continue
		}
		first := cal.StartOf(days.First)
		end := cal.EndOf(days.Last)
		// A default window that starts before the first mark only shows that the app is young.
		startsEarly := steps.isStated && steps.Span.Start <= first-wellBefore
		if i == 0 {
			began = max(began, first)
		} else if cal.StartOfStep(steps.Unit, first) > began {
			// This is a retention table's return event. The cohorts before it would seem to have nobody who returned.
			startsEarly = true
		}
		endsLate := min(steps.Span.End, now) >= end+wellAfter
		if !startsEarly && !endsLate {
			continue
		}
		advice := ""
		if i == 0 && steps.Unit.Tier == calendar.Day {
			until := end
			// A step that the marks end in would be too low as well.
			if lastStep := cal.StartOfStep(steps.Unit, end); end < now && lastStep > first {
				until = lastStep
			}
			advice = fmt.Sprintf(": if nothing was recorded there, ask from %s to %s", date(first), date(until))
		}
		coverage.warn("outside_data", "%q has marks only from %s through %s, and the time outside counts as empty%s",
			selector, date(first), date(end-1), advice)
	}
}
