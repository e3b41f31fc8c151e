package aggregator

import (
	"context"
	"math"
	"time"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/query"
)

// The queries of the window Connected are answered from the process's copy of who is connected.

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

func (e *Event) countConnected(ctx context.Context, maxAge time.Duration) (query.Count, error) {
	users, at, err := e.agg.connected.Count(ctx, e.name, maxAge)
	return query.Count{Users: users, AsOf: at.AsOf, Coverage: connectedCoverage(at)}, err
}

func (a *Aggregator) countEachConnected(ctx context.Context, events []string, maxAge time.Duration) (Counts, error) {
	users, at, err := a.connected.CountEach(ctx, events, maxAge)
	return Counts{Users: users, AsOf: at.AsOf, Coverage: coverageOf(connectedCoverage(at))}, err
}

func (e *Event) checkConnected(ctx context.Context, ids []string, maxAge time.Duration) (Presence, error) {
	active, at, err := e.agg.connected.Check(ctx, e.name, ids, maxAge)
	return Presence{Active: active, AsOf: at.AsOf, Coverage: coverageOf(connectedCoverage(at))}, err
}

func (e *Event) activeConnected(ctx context.Context) (*Set, error) {
	page, at, err := e.agg.connected.List(ctx, e.name, "", math.MaxInt, 0)
	if err != nil {
		return nil, err
	}
	set, err := e.agg.engine.SetOf(ctx, page.IDs, connectedCoverage(at))
	return &Set{set}, err
}

// listConnected returns the page at a cursor. That of the first page has only its event.
func (a *Aggregator) listConnected(
	ctx context.Context, cursor query.ConnectedCursor, limit int, maxAge time.Duration,
) (query.Listing, error) {
	page, at, err := a.connected.List(ctx, cursor.Event, cursor.After, limit, maxAge)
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
