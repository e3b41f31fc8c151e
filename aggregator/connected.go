package aggregator

import (
	"context"
	"math"
	"time"

	"github.com/rollcall/rollcall/internal/connection"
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

func (c connectedUsers) count(ctx context.Context, event string, maxAge time.Duration) (query.Count, error) {
	users, at, err := c.copy.Count(ctx, event, maxAge)
	return query.Count{Users: users, AsOf: at.AsOf, Coverage: connectedCoverage(at)}, err
}

func (c connectedUsers) countEach(ctx context.Context, events []string, maxAge time.Duration) (Counts, error) {
	users, at, err := c.copy.CountEach(ctx, events, maxAge)
	return Counts{Users: users, AsOf: at.AsOf, Coverage: coverageOf(connectedCoverage(at))}, err
}

func (c connectedUsers) check(ctx context.Context, event string, ids []string, maxAge time.Duration) (Presence, error) {
	active, at, err := c.copy.Check(ctx, event, ids, maxAge)
	return Presence{Active: active, AsOf: at.AsOf, Coverage: coverageOf(connectedCoverage(at))}, err
}

func (c connectedUsers) set(ctx context.Context, event string) (*query.Set, error) {
	page, at, err := c.copy.List(ctx, event, "", math.MaxInt, 0)
	if err != nil {
		return nil, err
	}
	return c.engine.SetOf(ctx, page.IDs, connectedCoverage(at))
}

func (c connectedUsers) firstPage(ctx context.Context, event string, limit int, maxAge time.Duration) (query.Listing, error) {
	return c.page(ctx, query.ConnectedCursor{Event: event, Filter: c.filter}, limit, maxAge)
}

// page returns the page at a cursor. That of the first page has only its event.
func (c connectedUsers) page(
	ctx context.Context, cursor query.ConnectedCursor, limit int, maxAge time.Duration,
) (query.Listing, error) {
	page, at, err := c.copy.List(ctx, cursor.Event, cursor.After, limit, maxAge)
	if cursor.After == "" {
		cursor.Count = page.Count
	}
	listing := query.Listing{IDs: page.IDs, Count: cursor.Count, AsOf: at.AsOf, Coverage: connectedCoverage(at)}
	if page.HasMore {
		cursor.After = page.IDs[len(page.IDs)-1]
		listing.NextCursor = cursor.String()
	}
	return listing, err
}
