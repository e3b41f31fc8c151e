package aggregator

import (
	"context"
	"maps"
	"time"

	"github.com/rollcall/rollcall/internal/query"
)

// source answers the questions that take both a window of time and [Connected], under the filter of one handle.
// A term's event may be a pattern. The caller has checked the IDs and the limit.
type source interface {
	count(ctx context.Context, term query.Term, maxAge time.Duration) (query.Count, error)
	// countEach counts the events in place of the term's own.
	countEach(ctx context.Context, term query.Term, events []string, maxAge time.Duration) (Counts, error)
	check(ctx context.Context, term query.Term, ids []string, maxAge time.Duration) (Presence, error)
	firstPage(ctx context.Context, term query.Term, limit int, maxAge time.Duration) (query.Listing, error)
	set(ctx context.Context, term query.Term) (*query.Set, error)
}

// sourceOf returns the source that knows a window's users.
func (e *Event) sourceOf(window Window) source {
	if window.window.IsConnected() {
		return e.agg.connectedUsers(e.filter)
	}
	return markedUsers{e}
}

// markedUsers is the source for a window of time. It is only a pointer, so choosing it allocates nothing.
type markedUsers struct{ handle *Event }

func (m markedUsers) count(ctx context.Context, term query.Term, maxAge time.Duration) (query.Count, error) {
	return m.handle.agg.engine.Count(ctx, term, m.handle.filter, maxAge)
}

func (m markedUsers) countEach(ctx context.Context, term query.Term, events []string, maxAge time.Duration) (Counts, error) {
	term.Event = query.ListOf(events)
	counts, err := m.handle.agg.engine.CountEach(ctx, term, m.handle.filter, maxAge)
	// The map is copied, since other callers get the same one.
	return Counts{Users: maps.Clone(counts.Each), AsOf: counts.AsOf, Coverage: coverageOf(counts.Coverage)}, err
}

func (m markedUsers) check(ctx context.Context, term query.Term, ids []string, maxAge time.Duration) (Presence, error) {
	return query.RunWithin(ctx, m.handle.agg.engine, m.handle.filter, maxAge, func(attempt *query.Attempt) (Presence, error) {
		return readPresence(ctx, attempt, term, ids)
	})
}

func (m markedUsers) firstPage(ctx context.Context, term query.Term, limit int, maxAge time.Duration) (query.Listing, error) {
	return m.handle.agg.engine.List(ctx, query.Segment{All: []query.Term{term}}, m.handle.filter, limit, maxAge)
}

func (m markedUsers) set(ctx context.Context, term query.Term) (*query.Set, error) {
	return m.handle.agg.engine.Active(ctx, term, m.handle.filter)
}
