package query

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// A window is well outside the data where it goes on for this long after the last day, or starts this long before the first.
const wellAfter, wellBefore = 7 * 24 * time.Hour, 31 * 24 * time.Hour

// Days is the starts of the first and the last day that may hold an event's marks.
type Days struct{ First, Last time.Time }

// EventDays returns the days of each event that has marks.
func (e *Engine) EventDays(ctx context.Context) (map[string]Days, error) {
	return answer(ctx, e, func(m moment) (map[string]Days, error) {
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
func (m moment) widened(days store.Days, span calendar.Span) store.Days {
	if span == (calendar.Span{}) {
		return days
	}
	return days.Widened(store.Days{First: m.Buckets(span.Start)[calendar.Day].Date, Last: m.Buckets(span.End - 1)[calendar.Day].Date})
}

// kept cuts off the days that have expired, and reports whether any are left.
func (m moment) kept(days store.Days) (store.Days, bool) {
	days.First = max(days.First, m.Oldest(calendar.Day, m.now).Date)
	return days, days.First <= days.Last
}

// daysOf returns the days that may hold a selector's marks. The reading's scope must have needed them.
func (r *reading) daysOf(selector string) (store.Days, bool) {
	days := r.view.Days(selector)
	for event, span := range r.pendingSpans {
		if ident.Selects(selector, event) {
			days = r.widened(days, span)
		}
	}
	return r.kept(days)
}

// knownSince is from when the absence of a user says anything. It follows coverage, which finds the doubts.
func (r *reading) knownSince(selector string) time.Time {
	since := max(r.OldestWhole(calendar.Day, r.now).Start, r.doubts.LostAt, r.doubts.EvictedAt)
	if days, found := r.daysOf(selector); found {
		since = max(since, r.StartOf(days.First))
	}
	return r.Time(since)
}

// outsideData warns of each selector whose marks leave whole steps empty at an edge of the window.
// A default window that starts before the first mark is only a young app.
func (r *reading) outsideData(s stepping) (warnings []Warning) {
	for _, selector := range r.events {
		days, found := r.daysOf(selector)
		if !found || len(s.steps) == 0 {
			continue
		}
		first, end := r.Time(r.StartOf(days.First)), r.Time(r.EndOf(days.Last))
		startsEarly := s.isStated && s.steps[0].End <= first.Unix() && first.Sub(r.Time(s.span.Start)) >= wellBefore
		endsLate := s.steps[len(s.steps)-1].Start >= end.Unix() && r.Time(min(s.span.End, r.now.Unix())).Sub(end) >= wellAfter
		if startsEarly || endsLate {
			warnings = append(warnings, Warning{"outside_data", fmt.Sprintf(
				"%q has marks only from %s through %s, and the steps outside count as empty, which lowers any mean: if nothing was recorded there, ask from %[2]s to %[4]s",
				selector, first.Format(time.DateOnly), end.Add(-time.Second).Format(time.DateOnly), end.Format(time.DateOnly))})
		}
	}
	return warnings
}
