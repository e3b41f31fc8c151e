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

// Count is a number of distinct users. Every mark that this process had taken,
// or another had delivered, by AsOf is included.
//
//	Users int
//	AsOf  time.Time
//	Coverage
type Count = query.Count

// Count returns how many users were active in the window.
func (e *Event) Count(ctx context.Context, window Window) (Count, error) {
	return e.CountCached(ctx, window, 0)
}

// CountCached is [Event.Count], but may return an answer up to maxAge old. While
// callers go on asking, the poll that watchers share keeps that answer in memory.
func (e *Event) CountCached(ctx context.Context, window Window, maxAge time.Duration) (Count, error) {
	count, err := ask(e.agg, func() (Count, error) { return e.agg.engine.Count(ctx, e.term(window), maxAge) })
	if err == nil {
		e.agg.hub.KeepFresh(e.term(window), false, maxAge)
	}
	count.Warnings = slices.Clone(count.Warnings) // other callers get the same count
	return count, err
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

// Presence says of each user that was asked about whether they were active.
//
//	Active map[string]bool
//	AsOf   time.Time
//	Coverage
type Presence = query.Presence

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
			return presence, nil
		}
		return e.agg.engine.Check(ctx, e.term(window), ids)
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

// Listing is one page of users: integers below 2^28 first, ascending, then the other IDs.
//
//	IDs        []string
//	Count      int    // of the users on all pages, as of the first
//	NextCursor string // empty on the last page
//	Coverage
type Listing = query.Listing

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
	return ask(a, func() (Listing, error) {
		switch limit := cmp.Or(paging.Limit, defaultLimit); {
		case limit < 0:
			return Listing{}, fault.New(ErrBadRequest, "limit is %d: use 1 to %d", limit, maxLimit)
		case limit > maxLimit:
			return Listing{}, fault.New(ErrLimitExceeded, "limit is %d: use at most %d, and follow the cursor", limit, maxLimit)
		case paging.Cursor != "":
			return a.engine.Continue(ctx, paging.Cursor, limit)
		default:
			return a.engine.List(ctx, segment, limit)
		}
	})
}

// Events returns the default event and every named event that has marks, sorted.
func (a *Aggregator) Events(ctx context.Context) ([]string, error) {
	return ask(a, func() ([]string, error) { return a.engine.Events(ctx) })
}

// Days is the starts of the first and the last day on which an event has marks. An erase need not narrow them.
//
//	First, Last time.Time
type Days = query.Days

// EventDays returns the days of each event that has marks in what is kept.
func (a *Aggregator) EventDays(ctx context.Context) (map[string]Days, error) {
	return ask(a, func() (map[string]Days, error) { return a.engine.EventDays(ctx) })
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
