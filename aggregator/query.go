package aggregator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

const (
	defaultLimit = 1000
	maxLimit     = 100_000
)

// ask runs one query and accounts for it.
func ask[T any](a *Aggregator, run func() (T, error)) (T, error) {
	var zero T
	if a.closed.Load() {
		return zero, ErrClosed
	}
	began := time.Now()
	result, err := run()
	a.counters.queried(time.Since(began), err)
	if err != nil {
		return zero, err
	}
	return result, nil
}

func (e *Event) term(window Window) query.Term {
	return query.Term{Event: e.name, Window: window.window}
}

// Count is a number of distinct users.
type Count struct {
	// Users counts each user once.
	Users int `json:"count"`
	// AsOf is the time of the answer. Every mark that this process had taken
	// by then, or that another had delivered, is included.
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

func countOf(count query.Count) Count {
	return Count{Users: count.Users, AsOf: count.AsOf, Coverage: coverageOf(count.Coverage)}
}

// Count returns how many users were active in the window.
func (e *Event) Count(ctx context.Context, window Window) (Count, error) {
	return e.CountCached(ctx, window, 0)
}

// CountCached is [Event.Count], but may return an answer up to maxAge old. While
// callers go on asking, the poll that watchers share keeps that answer in memory.
func (e *Event) CountCached(ctx context.Context, window Window, maxAge time.Duration) (Count, error) {
	count, err := ask(e.agg, func() (query.Count, error) { return e.agg.engine.Count(ctx, e.term(window), maxAge) })
	if err == nil {
		e.agg.hub.KeepFresh(e.term(window), false, maxAge)
	}
	return countOf(count), err
}

// Active returns the users who were active in the window.
func (e *Event) Active(ctx context.Context, window Window) (*Set, error) {
	return ask(e.agg, func() (*Set, error) {
		set, err := e.agg.engine.Active(ctx, e.term(window))
		return &Set{set}, err
	})
}

// IsActive reports whether one user was active in the window. Use [Event.Check]
// to see warnings too, such as that for a misspelt event.
func (e *Event) IsActive(ctx context.Context, window Window, id string) (bool, error) {
	presence, err := e.Check(ctx, window, []string{id})
	return presence.Active[id], err
}

// Presence says of some users whether they were active.
type Presence struct {
	// Active has an entry, by ID, for each user that was asked about.
	Active map[string]bool `json:"active"`
	// AsOf is the time of the answer, as in [Count].
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

func presenceOf(presence query.Presence) Presence {
	return Presence{Active: presence.Active, AsOf: presence.AsOf, Coverage: coverageOf(presence.Coverage)}
}

// Check is [Event.IsActive] for many users at once.
func (e *Event) Check(ctx context.Context, window Window, ids []string) (Presence, error) {
	return e.CheckCached(ctx, window, ids, 0)
}

// CheckCached is [Event.Check], but may answer as of up to maxAge ago. For a window
// that suits [Event.Live] it answers from such a view, which it keeps while callers go on asking.
func (e *Event) CheckCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Presence, error) {
	return ask(e.agg, func() (Presence, error) {
		if err := checkIDs(ids); err != nil {
			return Presence{}, err
		}
		if presence, answered := e.agg.hub.Check(ctx, e.term(window), ids, maxAge); answered {
			return presenceOf(presence), nil
		}
		presence, err := e.agg.engine.Check(ctx, e.term(window), ids)
		return presenceOf(presence), err
	})
}

func checkIDs(ids []string) error {
	for _, id := range ids {
		if err := ident.Check(id); err != nil {
			return err
		}
	}
	return nil
}

// Paging selects one page of a list.
type Paging struct {
	// Limit is the most IDs on the page: 1,000 if zero, and at most 100,000.
	Limit int
	// Cursor is the NextCursor of the page before, from any process. It pins
	// the first page's event and edges, so no ID is listed twice.
	Cursor string
}

// Listing is one page of users.
type Listing struct {
	// IDs has integers below 2^28 first, ascending, and then the other IDs.
	IDs []string `json:"ids"`
	// Count is the number of users on all pages, as of the first.
	Count int `json:"count"`
	// NextCursor is the [Paging] cursor of the next page, and is empty on the last.
	NextCursor string `json:"next_cursor,omitempty"`
	Coverage
}

// List returns one page of the users who were active in the window. To go
// through all of them within one process, [Event.Active] is simpler.
func (e *Event) List(ctx context.Context, window Window, paging Paging) (Listing, error) {
	if paging.Cursor != "" {
		events, err := query.CursorEvents(paging.Cursor)
		if err != nil {
			return Listing{}, err
		}
		if e.name != DefaultEvent && !slices.Equal(events, []string{e.name}) {
			return Listing{}, fault.New(ErrBadRequest, "the cursor lists %q, not event %q: start again without a cursor", events, e.name)
		}
	}
	term := e.term(window)
	term.Window = cmp.Or(term.Window, query.DefaultWindow)
	return e.agg.list(ctx, query.Segment{All: []query.Term{term}}, paging)
}

func (a *Aggregator) list(ctx context.Context, segment query.Segment, paging Paging) (Listing, error) {
	page, err := ask(a, func() (query.Listing, error) {
		switch limit := cmp.Or(paging.Limit, defaultLimit); {
		case limit < 0:
			return query.Listing{}, fault.New(ErrBadRequest, "limit is %d: use 1 to %d", limit, maxLimit)
		case limit > maxLimit:
			return query.Listing{}, fault.New(ErrLimitExceeded, "limit is %d: use at most %d, and follow the cursor", limit, maxLimit)
		case paging.Cursor != "":
			return a.engine.Continue(ctx, paging.Cursor, limit)
		default:
			return a.engine.List(ctx, segment, limit)
		}
	})
	return Listing{IDs: page.IDs, Count: page.Count, NextCursor: page.NextCursor, Coverage: coverageOf(page.Coverage)}, err
}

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

// Count is [Event.Count] for the default event.
func (a *Aggregator) Count(ctx context.Context, window Window) (Count, error) {
	return a.active.Count(ctx, window)
}

// CountCached is [Event.CountCached] for the default event.
func (a *Aggregator) CountCached(ctx context.Context, window Window, maxAge time.Duration) (Count, error) {
	return a.active.CountCached(ctx, window, maxAge)
}

// Active is [Event.Active] for the default event.
func (a *Aggregator) Active(ctx context.Context, window Window) (*Set, error) {
	return a.active.Active(ctx, window)
}

// IsActive is [Event.IsActive] for the default event.
func (a *Aggregator) IsActive(ctx context.Context, window Window, id string) (bool, error) {
	return a.active.IsActive(ctx, window, id)
}

// Check is [Event.Check] for the default event.
func (a *Aggregator) Check(ctx context.Context, window Window, ids []string) (Presence, error) {
	return a.active.Check(ctx, window, ids)
}

// CheckCached is [Event.CheckCached] for the default event.
func (a *Aggregator) CheckCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Presence, error) {
	return a.active.CheckCached(ctx, window, ids, maxAge)
}

// List is [Event.List] for the default event, or for the event of a cursor.
func (a *Aggregator) List(ctx context.Context, window Window, paging Paging) (Listing, error) {
	return a.active.List(ctx, window, paging)
}
