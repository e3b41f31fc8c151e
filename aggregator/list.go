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

// Paging selects one page of a list.
type Paging struct {
	// Limit is the most IDs on the page: 1,000 if zero, and at most 100,000.
	Limit int
	// Cursor is the NextCursor of the page before, from any process. It pins
	// the first page's event, filters and edges, so no ID is listed twice.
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
	// AsOf is the time of the page, as in [Count].
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

// List returns one page of the users who were active in the window. To go
// through all of them within one process, [Event.Active] is simpler.
func (e *Event) List(ctx context.Context, window Window, paging Paging) (Listing, error) {
	return e.ListCached(ctx, window, paging, 0)
}

// ListCached is [Event.List], but the first page may be as of up to maxAge ago, as with [Event.CountCached].
func (e *Event) ListCached(ctx context.Context, window Window, paging Paging, maxAge time.Duration) (Listing, error) {
	if paging.Cursor != "" {
		events, err := checkCursor(paging.Cursor, e.filter)
		if err != nil {
			return Listing{}, err
		}
		if e.name != DefaultEvent && !slices.Equal(events, []string{e.name}) {
			return Listing{}, fault.New(ErrBadRequest,
				"the cursor lists %q, not event %q: start again without a cursor", events, e.name)
		}
	}
	window = cmp.Or(window, Window{query.DefaultWindow})
	return e.agg.list(ctx, paging, func(limit int) (query.Listing, error) {
		return e.sourceOf(window).firstPage(ctx, e.term(window), limit, maxAge)
	})
}

// List is [Event.List] for the default event, or for the event of a cursor.
func (a *Aggregator) List(ctx context.Context, window Window, paging Paging) (Listing, error) {
	return a.active.List(ctx, window, paging)
}

// ListCached is [Event.ListCached] for the default event, or for the event of a cursor.
func (a *Aggregator) ListCached(ctx context.Context, window Window, paging Paging, maxAge time.Duration) (Listing, error) {
	return a.active.ListCached(ctx, window, paging, maxAge)
}

// checkCursor returns the events that a cursor pins. A caller who states a filter must state the cursor's.
func checkCursor(cursor string, filter query.Filter) ([]string, error) {
	events, pinned, err := query.CursorPins(cursor)
	if err == nil && !filter.IsZero() && filter != pinned {
		err = fault.New(ErrBadRequest,
			"the cursor lists users with %s, not with %s: start again without a cursor", pinned, filter)
	}
	return events, err
}

// list returns the page at the cursor, or without a cursor the first.
func (a *Aggregator) list(ctx context.Context, paging Paging, first func(limit int) (query.Listing, error)) (Listing, error) {
	page, err := ask(a, func() (query.Listing, error) {
		switch limit := cmp.Or(paging.Limit, defaultLimit); {
		case limit < 0:
			return query.Listing{}, fault.New(ErrBadRequest, "limit is %d: use 1 to %d", limit, maxLimit)
		case limit > maxLimit:
			return query.Listing{}, fault.New(ErrLimitExceeded,
				"limit is %d: use at most %d, and follow the cursor", limit, maxLimit)
		case paging.Cursor != "":
			if cursor, isConnected := query.ParseConnectedCursor(paging.Cursor); isConnected {
				return a.connectedUsers(cursor.Filter).page(ctx, cursor, limit)
			}
			return a.engine.Continue(ctx, paging.Cursor, limit)
		default:
			return first(limit)
		}
	})
	return Listing{
		IDs: page.IDs, Count: page.Count, NextCursor: page.NextCursor, AsOf: page.AsOf, Coverage: coverageOf(page.Coverage),
	}, err
}

// Term is the users of one event in one window. The window has no default: a
// zero one fails with ErrBadWindow. For a group such as staff, use Period("all").
type Term struct {
	// Event is a name or a pattern. "" is the default event.
	Event string
	// Window may have [Window.AtLeast].
	Window Window
}

// Segment is the users who are in every term of All, in at least one term of
// Any if there are any, and in no term of None. It needs a term in All or Any,
// and may have 64 in all.
type Segment struct {
	// All has the terms that a user must be in.
	All []Term
	// Any has terms of which a user must be in one, unless it is empty.
	Any []Term
	// None has the terms that a user must not be in.
	None []Term
	// Only and Except filter the result, as [Event.Only] and [Event.Except] do. Either may be empty.
	Only, Except []string
}

// Segment returns one page of a segment's users. With a cursor, the segment
// is the first page's. Within one process, [Set.And], [Set.Or] and
// [Set.AndNot] do the same without pages.
func (a *Aggregator) Segment(ctx context.Context, segment Segment, paging Paging) (Listing, error) {
	filter, err := query.Filter{}.With(segment.Only, segment.Except)
	if err != nil {
		return Listing{}, err
	}
	if paging.Cursor != "" {
		if _, err := checkCursor(paging.Cursor, filter); err != nil {
			return Listing{}, err
		}
	}
	checked := query.Segment{All: queryTerms(segment.All), Any: queryTerms(segment.Any), None: queryTerms(segment.None)}
	terms := slices.Concat(checked.All, checked.Any, checked.None)
	for _, term := range terms {
		if err := ident.CheckSelector(term.Event); err != nil {
			return Listing{}, err
		}
	}
	if len(segment.All)+len(segment.Any) == 0 && paging.Cursor == "" {
		return Listing{}, fault.New(ErrBadRequest,
			"the segment includes nobody: give a term in all or any, since none only takes users away")
	}
	if len(terms) > query.MaxTerms {
		return Listing{}, fault.New(ErrLimitExceeded,
			"the segment has %d terms: use at most %d", len(terms), query.MaxTerms)
	}
	return a.list(ctx, paging, func(limit int) (query.Listing, error) { return a.engine.List(ctx, checked, filter, limit, 0) })
}

func queryTerms(terms []Term) []query.Term {
	converted := make([]query.Term, len(terms))
	for i, term := range terms {
		converted[i] = query.Term{Event: cmp.Or(term.Event, DefaultEvent), Window: term.Window.window}
	}
	return converted
}
