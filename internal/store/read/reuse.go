package read

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// ErrNotCached is what a reused query fails with where it would have to fetch a page. Only a query that
// has just looked at Redis may do that, since only it knows whether Redis has lost anything.
var ErrNotCached = errors.New("the cache lacks a page")

// BeginReusable reads the meta and catches up with every lane in use. Later queries can go by that with [Query.Reuse].
func (r *Reader) BeginReusable(ctx context.Context) (*Query, error) {
	q, err := r.begin(ctx, r.probablyUsedLanes(), nil)
	if err != nil {
		return nil, err
	}
	if err := q.catchUp(ctx, q.found.Meta.UsedLanes()|r.followedLanes()); err != nil {
		return nil, err
	}
	q.rollbacks = r.rollbacks()
	_ = r.Store.CatchUpNames(ctx, &q.dictionary) // or else the first query that needs them does
	q.warnings = new(q.Warnings(ctx))
	return q, nil
}

// Reuse is [Reader.Begin] without the look at Redis. The new query has at least all that Redis had when the reusable
// one began, and takes its pages from the cache alone. Several goroutines may reuse a query at once.
func (q *Query) Reuse(ctx context.Context, now time.Time, selectors []string) (*Query, error) {
	const fewSelectors = 8
	reused := queryPool.Get().(*Query)
	registry := reused.spareRegistry
	if registry == nil || len(registry) > fewSelectors {
		registry = map[string]map[bitpage.Page]store.DayRange{}
	}
	clear(registry)
	*reused = *q
	reused.spareRegistry = registry
	reused.isReused = true
	reused.now = now
	reused.events = eventsAmong(selectors)
	reused.found.Registry = registry

	if !q.store.Registry.AddKnown(&reused.found, selectors, now) {
		// What is read now may be from after a loss, which only a new look at the journals would show.
		_, err := q.store.AddFollowed(ctx, &reused.found, selectors, now)
		return nil, cmp.Or(err, errOutdated)
	}
	if q.reader.rollbacks() != q.rollbacks { // the registry may have been read again since then
		return nil, errOutdated
	}
	return reused, nil
}

var errOutdated = redisrun.Fail(redisrun.Stale, errors.New("the look at Redis that was to be reused is outdated"))
