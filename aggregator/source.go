package aggregator

import (
	"context"
	"maps"
	"time"

	"github.com/rollcall/rollcall/internal/query"
)

// source answers the questions that take both a window of time and [Connected].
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
	return markedUsers{e.agg.engine}
}

// markedUsers is the source for a window of time. It is only a pointer, so choosing it allocates nothing.
type markedUsers struct{ engine *query.Engine }

func (m markedUsers) count(ctx context.Context, term query.Term, maxAge time.Duration) (query.Count, error) {
	return m.engine.Count(ctx, term, maxAge)
}

func (m markedUsers) countEach(ctx context.Context, term query.Term, events []string, maxAge time.Duration) (Counts, error) {
	term.Event = query.ListOf(events)
	counts, err := m.engine.CountEach(ctx, term, maxAge)
	// The map is copied, since other callers get the same one.
	return Counts{Users: maps.Clone(counts.Each), AsOf: counts.AsOf, Coverage: coverageOf(counts.Coverage)}, err
}

func (m markedUsers) check(ctx context.Context, term query.Term, ids []string, maxAge time.Duration) (Presence, error) {
	return query.RunWithin(ctx, m.engine, term.Filter, maxAge, func(attempt *query.Attempt) (Presence, error) {
		return readPresence(ctx, attempt, term, ids)
	})
}

func (m markedUsers) firstPage(ctx context.Context, term query.Term, limit int, maxAge time.Duration) (query.Listing, error) {
	segment := query.Segment{All: []query.Term{{Event: term.Event, Window: term.Window}}}
	return m.engine.List(ctx, segment, term.Filter, limit, maxAge)
}

func (m markedUsers) set(ctx context.Context, term query.Term) (*query.Set, error) {
	return m.engine.Active(ctx, term)
}
