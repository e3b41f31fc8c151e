package read

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// When the minute turns, a sliding window needs pages that nobody has read yet. The journal alone cannot stand in
// for them, since a writer whose clock is ahead may have filled them before it was followed. So they are fetched
// before the turn, while they are nearly always empty, and the journal then keeps them current like any page.

// upcomingPages is the next minute's pages that reused queries are likely to need. It is safe for concurrent use.
type upcomingPages struct {
	mu sync.Mutex
	// refs has each page by its key in the cache.
	refs map[pageKey]store.Ref
}

// noteUpcoming is given the pages that a visit needs.
func (q *Query) noteUpcoming(refs []store.Ref) {
	const mostPages = 4 * store.PagesPerTrip
	if !q.isReused {
		return
	}
	now, upcoming := q.now.Unix(), &q.reader.upcoming
	for _, ref := range refs {
		if ref.Bucket.Tier != calendar.Minute || !ref.Bucket.Holds(now) {
			continue
		}
		ref.Bucket = q.found.Policy.Calendar.Buckets(ref.Bucket.End)[calendar.Minute]
		upcoming.mu.Lock()
		if upcoming.refs == nil {
			upcoming.refs = map[pageKey]store.Ref{}
		}
		if len(upcoming.refs) < mostPages {
			upcoming.refs[keyOf(ref)] = ref
		}
		upcoming.mu.Unlock()
	}
}

// take returns the pages that have been noted since the last call.
func (u *upcomingPages) take() []store.Ref {
	u.mu.Lock()
	defer u.mu.Unlock()
	refs := slices.Collect(maps.Values(u.refs))
	u.refs = nil
	return refs
}

// FetchUpcoming caches the next minute's pages in place of those of this minute that reused queries have read.
// It does no I/O if there are none that the cache lacks.
func (r *Reader) FetchUpcoming(ctx context.Context) error {
	refs := slices.DeleteFunc(r.upcoming.take(), r.cache.isFollowing)
	if len(refs) == 0 {
		return nil
	}
	var lanes bitpage.LaneSet
	for _, ref := range refs {
		lanes |= ref.Page.Lane.Set()
	}
	q, err := r.begin(ctx, lanes, nil)
	if err != nil {
		return err
	}
	if err := q.catchUp(ctx, lanes); err != nil {
		return err
	}
	queue := pageQueue{query: q, refs: refs, hints: make([]fetchHint, len(refs))}
	for len(queue.refs) > 0 {
		if err := queue.next(ctx, func([]queuedPage) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// isFollowing reports whether the cache has a page that has had every change, even if that is not confirmed yet.
func (c *cache) isFollowing(ref store.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, found := c.pages.Peek(keyOf(ref))
	return found && c.isFollowed(e)
}
