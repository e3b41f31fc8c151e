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

// Warning qualifies an answer.
type Warning struct{ Code, Message string }

// oldestRead is how far back a reading has gone: in any bucket, and in minutes and hours.
type oldestRead struct{ earliest, earliestFine int64 }

var nothingRead = oldestRead{math.MaxInt64, math.MaxInt64}

func (r oldestRead) with(cover calendar.Cover) oldestRead {
	r.earliest = min(r.earliest, cover.Start)
	if i := slices.IndexFunc(cover.Buckets, func(b calendar.Bucket) bool { return b.Tier != calendar.Day }); i >= 0 {
		r.earliestFine = min(r.earliestFine, cover.Buckets[i].Start)
	}
	return r
}

// coverage ends a reading that has gone well, unless failure says otherwise.
func (r *Reading) coverage(ctx context.Context, span calendar.Span, failure error) (Coverage, error) {
	if failure != nil {
		return Coverage{}, failure
	}
	return r.coverageOf(ctx, r.events, span, r.reach)
}

// coverageOf is that of an answer about some selectors, for which the reading went back so far.
func (r *Reading) coverageOf(ctx context.Context, selectors []string, span calendar.Span, reached oldestRead) (Coverage, error) {
	// Again, since a later survey of the reading may have lacked entries that were discarded.
	if err := r.engine.checkRetention(ctx, r.Calendar); err != nil {
		return Coverage{}, err
	}
	coverage := Coverage{From: r.Time(span.Start), To: r.Time(span.End)}
	warn := func(code, format string, args ...any) {
		coverage.Warnings = append(coverage.Warnings, Warning{code, fmt.Sprintf(format, args...)})
	}
	if r.doubts == nil {
		r.doubts = new(r.view.Warnings(ctx))
	}
	doubts, earliest := r.doubts, reached.earliest
	hint := "check its spelling"
	if len(doubts.Refused[store.EventsLimit]) > 0 {
		hint = "its marks may have been refused at the limit of named events, or else check its spelling"
	}
	var unknown []string
	for _, event := range selectors {
		switch {
		case r.view.Knows(event) || r.local[event] != nil:
		case ident.IsPattern(event):
			isSelected := func(name string) bool { return ident.Selects(event, name) }
			if !selectsDefault(event) && !slices.ContainsFunc(r.engine.buffer.PendingEvents(), isSelected) {
				warn("unknown_event", "pattern %q matches no event that has been marked: %s", event, hint)
			}
		case event != ident.DefaultEvent:
			if r.engine.buffer.Event(event) == nil {
				unknown = append(unknown, event)
			}
		default:
			others, err := r.eventsWithMarks(ctx)
			if err != nil {
				return Coverage{}, err
			} else if others != "" {
				warn("unknown_event", "the default event %q has no marks, but these events have: %s; name one of them", event, others)
			}
		}
	}
	for i, event := range unknown {
		if i == MaxTerms { // more than any but a list of counts can have
			warn("unknown_event", "%d more of these events have never been marked", len(unknown)-i)
			break
		}
		warn("unknown_event", "event %q has never been marked: %s", event, hint)
	}
	if r.HasExpired(r.stepTier, earliest) {
		warn("expired", "the %ss before %s had expired when the retention was raised, so their users may be missing",
			r.stepTier, r.Time(r.WholeSince[r.stepTier]).Format(time.RFC3339))
	}
	if at := doubts.LostAt; at != 0 && earliest <= at {
		if doubts.RestoredUntil == 0 {
			warn("data_lost", "Redis lost data at or before %s, so users from before then may be missing, and erases undone", r.Time(at).Format(time.RFC3339))
		} else if span.End > doubts.RestoredUntil {
			warn("data_lost", "Redis lost data at or before %s, and a restore has brought back all from before %s, so users from between the two may be missing",
				r.Time(at).Format(time.RFC3339), r.Time(doubts.RestoredUntil).Format(time.RFC3339))
		}
	}
	if at := doubts.DaysEvictedAt; at != 0 && earliest <= at {
		warn("evicted", "Redis evicted keys at or before %s, so users from before then may be missing: set maxmemory-policy to noeviction, or add memory",
			r.Time(at).Format(time.RFC3339))
	} else if at := doubts.EvictedAt; at != 0 && reached.earliestFine <= at {
		warn("evicted", "Redis evicted keys at or before %s, and this answer needs minutes or hours from before then, so users may be missing: "+
			"ask for whole days, set maxmemory-policy to noeviction, or add memory", r.Time(at).Format(time.RFC3339))
	}
	for limit, spans := range doubts.Refused {
		if store.Limit(limit) == store.EventsLimit && slices.Equal(selectors, []string{ident.DefaultEvent}) {
			continue
		}
		if refused, some := overlap(spans, calendar.Span{Start: earliest, End: span.End}); some {
			warn("refused", "marks were refused between %s and %s, at the limit of --max-%s, so their users are missing unless they were sent again",
				r.Time(refused.Start).Format(time.RFC3339), r.Time(refused.End).Format(time.RFC3339), store.Limit(limit))
		}
	}
	if doubts.Dropping != "" && slices.ContainsFunc(selectors, func(selector string) bool { return ident.Selects(selector, doubts.Dropping) }) {
		warn("dropping", "event %q is being dropped, so only some of its users may be left", doubts.Dropping)
	}
	if doubts.Replica {
		warn("replica", "Redis is a writable replica, so this may lag behind its primary: connect to the primary")
	}
	return coverage, nil
}

// overlap returns the time from the first to the last of those ascending spans that the window touches.
func overlap(spans []calendar.Span, window calendar.Span) (touched calendar.Span, some bool) {
	for _, span := range spans {
		if span.End <= window.Start || span.Start >= window.End {
			continue
		}
		if !some {
			touched.Start, some = span.Start, true
		}
		touched.End = span.End
	}
	return touched, some
}

// eventsWithMarks lists a few named events, or is "" if there are none or the default event has pending marks.
func (r *Reading) eventsWithMarks(ctx context.Context) (string, error) {
	const few = 5
	pending := r.engine.buffer.PendingEvents()
	if slices.Contains(pending, ident.DefaultEvent) {
		return "", nil
	}
	stored, all, err := r.view.SomeEvents(ctx, few)
	names := slices.Compact(slices.Sorted(slices.Values(append(pending, stored...))))
	if len(names) > few || all > few {
		names = append(names[:min(len(names), few)], "and others")
	}
	return strings.Join(names, ", "), err
}
