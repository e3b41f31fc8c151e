package query

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// Coverage is the time that an answer covers, and what to know about it.
type Coverage struct {
	From, To time.Time
	Warnings []Warning
}

// Warning qualifies an answer. Package aggregator lists the codes.
type Warning struct{ Code, Message string }

func (c *Coverage) warn(code, format string, args ...any) {
	c.Warnings = append(c.Warnings, Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// oldestRead is how far back a reading has gone.
type oldestRead struct {
	anyTier        int64
	minutesOrHours int64
}

var nothingRead = oldestRead{anyTier: math.MaxInt64, minutesOrHours: math.MaxInt64}

func (o oldestRead) with(cover calendar.Cover) oldestRead {
	o.anyTier = min(o.anyTier, cover.Start)
	firstFine := slices.IndexFunc(cover.Buckets, func(b calendar.Bucket) bool { return b.Tier != calendar.Day })
	if firstFine >= 0 {
		o.minutesOrHours = min(o.minutesOrHours, cover.Buckets[firstFine].Start)
	}
	return o
}

// Coverage returns the edges of an answer about a span, and its warnings. Call it after
// the last walk: it fails, so that [Run] tries again, if the retention has changed meanwhile.
func (r *Reading) Coverage(ctx context.Context, span calendar.Span) (Coverage, error) {
	coverage, err := r.coverageOf(ctx, r.selectors, span, r.oldest)
	if err == nil && r.steps != nil {
		r.warnOfOutsideData(&coverage)
	}
	return coverage, err
}

// coverageOf is Coverage for an answer that is about only some of the reading's selectors and buckets.
// Every answer depends on all that is kept of the filter's groups, and so has their warnings too.
func (r *Reading) coverageOf(
	ctx context.Context, selectors []string, span calendar.Span, oldest oldestRead,
) (Coverage, error) {
	// Checked again, since a lowered retention may have discarded pages while they were being read.
	if err := r.attempt.checkCalendar(ctx); err != nil {
		return Coverage{}, err
	}
	cal := &r.attempt.Calendar
	stored := r.storedWarnings(ctx)
	coverage := Coverage{From: cal.Time(span.Start), To: cal.Time(r.endOf(span, selectors...))}
	selectors = r.groups.withSelectors(selectors)
	if err := r.warnOfUnknownEvents(ctx, &coverage, selectors); err != nil {
		return Coverage{}, err
	}
	r.warnOfExpiredGroups(&coverage)
	expiredTier := r.expiredTier
	needed := calendar.Span{Start: oldest.anyTier, End: span.End}
	for _, group := range r.groups.sources {
		if !cal.HasExpired(expiredTier, needed.Start) {
			expiredTier = calendar.Day
		}
		oldest = oldest.with(group.Cover)
		needed = joinSpans(needed, group.Span)
	}
	if cal.HasExpired(expiredTier, needed.Start) {
		coverage.warn("expired",
			"the %ss before %s had expired when the retention was raised, so their users may be missing",
			expiredTier, r.timeText(cal.WholeSince[expiredTier]))
	}
	r.warnOfLoss(&coverage, stored, needed)
	r.warnOfEviction(&coverage, stored, oldest)
	r.warnOfRefusals(&coverage, stored, selectors, needed)
	isDropping := func(selector string) bool { return ident.Selects(selector, stored.Dropping) }
	if stored.Dropping != "" && slices.ContainsFunc(selectors, isDropping) {
		coverage.warn("dropping", "event %q is being dropped, so only some of its users may be left", stored.Dropping)
	}
	if stored.Replica {
		coverage.warn("replica", "Redis is a writable replica, so this may lag behind its primary: connect to the primary")
	}
	return coverage, nil
}

// isOrdinary reports whether nothing in the coverage of an answer depends on its being about this very selector.
// A caller who knows that it has users spares the look-up in the registry.
func (r *Reading) isOrdinary(ctx context.Context, selector string, hasUsers bool) bool {
	return selector != ident.DefaultEvent && r.storedWarnings(ctx).Dropping == "" && (hasUsers || r.stored.Knows(selector))
}

// storedWarnings returns what the namespace records of losses, evictions and refusals. A reading asks once.
func (r *Reading) storedWarnings(ctx context.Context) *store.Warnings {
	if !r.hasWarnings {
		r.warnings = r.stored.Warnings(ctx)
		r.hasWarnings = true
	}
	return &r.warnings
}

func (r *Reading) timeText(instant int64) string {
	return r.attempt.Calendar.Time(instant).Format(time.RFC3339)
}

func (r *Reading) warnOfUnknownEvents(ctx context.Context, coverage *Coverage, selectors []string) error {
	hint := "check its spelling"
	if len(r.storedWarnings(ctx).Refused[store.EventsLimit]) > 0 {
		hint = "its marks may have been refused at the limit of named events, or else check its spelling"
	}
	var unknown []string
	for _, selector := range selectors {
		if r.stored.Knows(selector) || r.pending[selector] != nil {
			continue
		}
		switch {
		case ident.IsPattern(selector):
			if !selectsDefault(selector) && !r.selectsPending(selector) {
				coverage.warn("unknown_event", "pattern %q matches no event that has been marked: %s", selector, hint)
			}
		case selector == ident.DefaultEvent:
			others, err := r.otherEventsWithMarks(ctx)
			if err != nil {
				return err
			}
			if others != "" {
				coverage.warn("unknown_event",
					"the default event %q has no marks, but these events have: %s; name one of them", selector, others)
			}
		case r.engine.buffer.Event(selector) == nil:
			unknown = append(unknown, selector)
		}
	}
	for i, event := range unknown {
		if i == MaxTerms { // only a list of counts can have more
			coverage.warn("unknown_event", "%d more of these events have no marks", len(unknown)-i)
			break
		}
		coverage.warn("unknown_event", "event %q has no marks: %s", event, hint)
	}
	return nil
}

// warnOfExpiredGroups is for a group that was marked once and never again. The registry still knows it, but it has no members.
func (r *Reading) warnOfExpiredGroups(coverage *Coverage) {
	for _, group := range r.groups.sources {
		days := r.stored.Days(group.Event)
		_, isKept := r.attempt.keptDays(days)
		if days.Last == 0 || isKept || r.pending[group.Event] != nil || r.selectsPending(group.Event) {
			continue
		}
		coverage.warn("unknown_event",
			"the group %q is empty, since all its marks are older than the days that are kept: mark or import its members again",
			group.Event)
	}
}

// selectsPending reports whether a selector matches an event that has undelivered marks, of whatever time.
func (r *Reading) selectsPending(selector string) bool {
	if r.pendingEvents == nil {
		r.pendingEvents = new(sortedUnion(r.engine.buffer.PendingEvents()))
	}
	return ident.SelectsAny(selector, *r.pendingEvents)
}

// otherEventsWithMarks lists a few named events, or is "" if there are none or the default event has pending marks.
func (r *Reading) otherEventsWithMarks(ctx context.Context) (string, error) {
	const few = 5
	pending := r.engine.buffer.PendingEvents()
	if slices.Contains(pending, ident.DefaultEvent) {
		return "", nil
	}
	stored, all, err := r.stored.SomeEvents(ctx, few)
	names := sortedUnion(pending, stored)
	if len(names) > few || all > few {
		names = append(names[:min(len(names), few)], "and others")
	}
	return strings.Join(names, ", "), err
}

// sortedUnion returns each name of the lists once, in a new slice.
func sortedUnion(lists ...[]string) []string {
	names := slices.Concat(lists...)
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Reading) warnOfLoss(coverage *Coverage, stored *store.Warnings, needed calendar.Span) {
	if stored.LostAt == 0 || needed.Start > stored.LostAt {
		return
	}
	if stored.RestoredUntil == 0 {
		coverage.warn("data_lost",
			"Redis lost data at or before %s, so users from before then may be missing, and erases undone",
			r.timeText(stored.LostAt))
	} else if needed.End > stored.RestoredUntil {
		coverage.warn("data_lost",
			"Redis lost data at or before %s, and a restore has brought back all from before %s, "+
				"so users from between the two may be missing",
			r.timeText(stored.LostAt), r.timeText(stored.RestoredUntil))
	}
}

func (r *Reading) warnOfEviction(coverage *Coverage, stored *store.Warnings, oldest oldestRead) {
	switch {
	case stored.DaysEvictedAt != 0 && oldest.anyTier <= stored.DaysEvictedAt:
		coverage.warn("evicted",
			"Redis evicted keys at or before %s, so users from before then may be missing: "+
				"set maxmemory-policy to noeviction, or add memory",
			r.timeText(stored.DaysEvictedAt))
	case stored.EvictedAt != 0 && oldest.minutesOrHours <= stored.EvictedAt:
		coverage.warn("evicted",
			"Redis evicted keys at or before %s, and this answer needs minutes or hours from before then, "+
				"so users may be missing: ask for whole days, set maxmemory-policy to noeviction, or add memory",
			r.timeText(stored.EvictedAt))
	}
}

func (r *Reading) warnOfRefusals(coverage *Coverage, stored *store.Warnings, selectors []string, needed calendar.Span) {
	for i, spans := range stored.Refused {
		limit := store.Limit(i)
		if limit == store.EventsLimit && slices.Equal(selectors, []string{ident.DefaultEvent}) {
			continue // that limit is on named events
		}
		if refused, some := overlap(spans, needed); some {
			coverage.warn("refused",
				"marks were refused between %s and %s, at the limit of --max-%s, "+
					"so their users are missing unless they were sent again",
				r.timeText(refused.Start), r.timeText(refused.End), limit)
		}
	}
}

// overlap returns the time from the first to the last of those ascending spans that the window touches.
func overlap(spans []calendar.Span, window calendar.Span) (touched calendar.Span, some bool) {
	for _, span := range spans {
		if span.End <= window.Start || span.Start >= window.End {
			continue
		}
		if !some {
			touched.Start = span.Start
			some = true
		}
		touched.End = span.End
	}
	return touched, some
}
