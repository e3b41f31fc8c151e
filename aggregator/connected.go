package aggregator

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// connectedUsers is the source for the window [Connected]. It answers from the process's copy of who is connected.
type connectedUsers struct {
	copy   *connection.Copy
	engine *query.Engine
	filter query.Filter
}

func (a *Aggregator) connectedUsers(filter query.Filter) connectedUsers {
	return connectedUsers{copy: a.connected, engine: a.engine, filter: filter}
}

// connectedCoverage has no warning for an unknown event, since a room that nobody has entered is simply empty.
func connectedCoverage(at connection.Moment) query.Coverage {
	coverage := query.Coverage{From: at.AsOf, To: at.AsOf}
	if at.IsRecovering {
		coverage.Warnings = []query.Warning{{
			Code: "data_lost",
			Message: "Redis has just lost connections, which are being sent again, " +
				"so for a few seconds this may lack some users or have some who have left",
		}}
	}
	return coverage
}

// passing returns the IDs that pass the filter, in their order, and the warnings about its groups. It reuses the slice.
func (c connectedUsers) passing(ctx context.Context, ids []string, maxAge time.Duration) ([]string, []query.Warning, error) {
	if c.filter.IsZero() {
		return ids, nil, nil
	}
	passes, warnings, err := c.engine.Passing(ctx, c.filter, ids, maxAge)
	if err != nil {
		return nil, nil, err
	}
	kept := ids[:0]
	for i, id := range ids {
		if passes[i] {
			kept = append(kept, id)
		}
	}
	return kept, warnings, nil
}

// list returns the users who pass the filter among so many who follow one. Its Count ignores the filter.
// It also returns the last user whom it has looked at, or "" if no more follow.
func (c connectedUsers) list(
	ctx context.Context, event, after string, limit int, maxAge time.Duration,
) (_ query.Listing, last string, err error) {
	page, at, err := c.copy.List(ctx, event, after, limit, maxAge)
	if err != nil {
		return query.Listing{}, "", err
	}
	if page.HasMore {
		last = page.IDs[len(page.IDs)-1]
	}
	ids, warnings, err := c.passing(ctx, page.IDs, maxAge)
	coverage := connectedCoverage(at).WithWarnings(warnings)
	return query.Listing{IDs: ids, Count: page.Count, AsOf: at.AsOf, Coverage: coverage}, last, err
}

// all returns everybody who passes the filter.
func (c connectedUsers) all(ctx context.Context, event string, maxAge time.Duration) (query.Listing, error) {
	listing, _, err := c.list(ctx, event, "", math.MaxInt, maxAge)
	listing.Count = len(listing.IDs)
	return listing, err
}

func (c connectedUsers) count(ctx context.Context, term query.Term, maxAge time.Duration) (query.Count, error) {
	if !c.filter.IsZero() {
		all, err := c.all(ctx, term.Event, maxAge)
		return query.Count{Users: all.Count, AsOf: all.AsOf, Coverage: all.Coverage}, err
	}
	users, at, err := c.copy.Count(ctx, term.Event, maxAge)
	return query.Count{Users: users, AsOf: at.AsOf, Coverage: connectedCoverage(at)}, err
}

func (c connectedUsers) countEach(ctx context.Context, _ query.Term, events []string, maxAge time.Duration) (Counts, error) {
	if !c.filter.IsZero() {
		return c.countEachPassing(ctx, events, maxAge)
	}
	users, at, err := c.copy.CountEach(ctx, events, maxAge)
	return Counts{Users: users, AsOf: at.AsOf, Coverage: coverageOf(connectedCoverage(at))}, err
}

// countEachPassing asks about the users of all the events together.
func (c connectedUsers) countEachPassing(ctx context.Context, events []string, maxAge time.Duration) (Counts, error) {
	users, at, err := c.copy.ListEach(ctx, events, maxAge)
	if err != nil {
		return Counts{}, err
	}
	var ids, eventOfID []string
	for event, inEvent := range users {
		ids = append(ids, inEvent...)
		eventOfID = append(eventOfID, slices.Repeat([]string{event}, len(inEvent))...)
	}
	passes, warnings, err := c.engine.Passing(ctx, c.filter, ids, maxAge)
	if err != nil {
		return Counts{}, err
	}

	counts := map[string]int{}
	for _, selector := range events {
		if !ident.IsPattern(selector) { // a name is listed even without users
			counts[selector] = 0
		}
	}
	for i, event := range eventOfID {
		if passes[i] {
			counts[event]++
		}
	}
	return Counts{Users: counts, AsOf: at.AsOf, Coverage: coverageOf(connectedCoverage(at).WithWarnings(warnings))}, nil
}

func (c connectedUsers) check(ctx context.Context, term query.Term, ids []string, maxAge time.Duration) (Presence, error) {
	active, at, err := c.copy.Check(ctx, term.Event, ids, maxAge)
	coverage := connectedCoverage(at)
	if err == nil && !c.filter.IsZero() {
		var passes []bool
		var warnings []query.Warning
		passes, warnings, err = c.engine.Passing(ctx, c.filter, ids, maxAge)
		for i, passed := range passes {
			active[ids[i]] = active[ids[i]] && passed
		}
		coverage = coverage.WithWarnings(warnings)
	}
	return Presence{Active: active, AsOf: at.AsOf, Coverage: coverageOf(coverage)}, err
}

func (c connectedUsers) set(ctx context.Context, term query.Term) (*query.Set, error) {
	all, err := c.all(ctx, term.Event, 0)
	if err != nil {
		return nil, err
	}
	return c.engine.SetOf(ctx, all.IDs, all.Coverage)
}

func (c connectedUsers) firstPage(
	ctx context.Context, term query.Term, limit int, maxAge time.Duration,
) (listing query.Listing, err error) {
	if c.filter.IsZero() {
		listing, _, err = c.list(ctx, term.Event, "", limit+1, maxAge)
	} else { // the count needs everybody
		listing, err = c.all(ctx, term.Event, maxAge)
	}
	return endPage(listing, query.ConnectedCursor{Event: term.Event, Filter: c.filter, Count: listing.Count}, limit), err
}

// page returns the page at a cursor. It looks at twice as many users each time, until it has one more than
// the page takes. So a filter that few pass costs few round trips, and the last page is not empty.
func (c connectedUsers) page(ctx context.Context, cursor query.ConnectedCursor, limit int) (query.Listing, error) {
	const fewestToFilter = 1000
	looksAt := limit + 1
	if !c.filter.IsZero() {
		looksAt = max(2*limit, fewestToFilter)
	}
	var ids []string
	for after := cursor.After; ; looksAt *= 2 {
		listing, last, err := c.list(ctx, cursor.Event, after, looksAt, 0)
		ids = append(ids, listing.IDs...)
		if err != nil || last == "" || len(ids) > limit {
			listing.IDs = ids
			return endPage(listing, cursor, limit), err
		}
		after = last
	}
}

// endPage cuts a listing down to a page, and gives it the count of a cursor and, if more users follow, that cursor.
func endPage(listing query.Listing, cursor query.ConnectedCursor, limit int) query.Listing {
	if len(listing.IDs) > limit {
		listing.IDs = listing.IDs[:limit]
		cursor.After = listing.IDs[limit-1]
		listing.NextCursor = cursor.String()
	}
	listing.IDs = append([]string{}, listing.IDs...) // which is never nil, and frees the rest
	listing.Count = cursor.Count
	return listing
}
