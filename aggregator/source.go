package aggregator

import (
	"context"
	"maps"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
)

// source answers the questions that take both a window of time and [Connected].
// An event may be a pattern. The caller has checked the IDs and the limit.
type source interface {
	count(ctx context.Context, event string, maxAge time.Duration) (query.Count, error)
	countEach(ctx context.Context, events []string, maxAge time.Duration) (Counts, error)
	check(ctx context.Context, event string, ids []string, maxAge time.Duration) (Presence, error)
	firstPage(ctx context.Context, event string, limit int, maxAge time.Duration) (query.Listing, error)
	set(ctx context.Context, event string) (*query.Set, error)
}

// sourceOf returns the source that knows a window's users, and applies the handle's filter.
func (e *Event) sourceOf(window Window) source {
	if window.window.IsConnected() {
		return e.agg.connectedUsers(e.filter)
	}
	return markedUsers{engine: e.agg.engine, window: window.window, filter: e.filter}
}

// markedUsers is the source for a window of time.
type markedUsers struct {
	engine *query.Engine
	window calendar.Window
	filter query.Filter
}

func (m markedUsers) term(event string) query.Term {
	return query.Term{Event: event, Window: m.window, Filter: m.filter}
}

func (m markedUsers) count(ctx context.Context, event string, maxAge time.Duration) (query.Count, error) {
	return m.engine.Count(ctx, m.term(event), maxAge)
}

func (m markedUsers) countEach(ctx context.Context, events []string, maxAge time.Duration) (Counts, error) {
	counts, err := m.engine.CountEach(ctx, m.term(query.ListOf(events)), maxAge)
	// The map is copied, since other callers get the same one.
	return Counts{Users: maps.Clone(counts.Each), AsOf: counts.AsOf, Coverage: coverageOf(counts.Coverage)}, err
}

func (m markedUsers) check(ctx context.Context, event string, ids []string, maxAge time.Duration) (Presence, error) {
	return query.RunWithin(ctx, m.engine, m.filter, maxAge, func(attempt *query.Attempt) (Presence, error) {
		return readPresence(ctx, attempt, m.term(event), ids)
	})
}

func (m markedUsers) firstPage(ctx context.Context, event string, limit int, maxAge time.Duration) (query.Listing, error) {
	segment := query.Segment{All: []query.Term{{Event: event, Window: m.window}}}
	return m.engine.List(ctx, segment, m.filter, limit, maxAge)
}

func (m markedUsers) set(ctx context.Context, event string) (*query.Set, error) {
	return m.engine.Active(ctx, m.term(event))
}
