package calendar

import (
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Resolver is [Calendar.Resolve] for queries that come thousands of times a minute: listing a window's buckets takes
// longer than a warm answer. It is safe for concurrent use.
type Resolver struct {
	covers *lru.Cache[coverKey, Cover]
}

// coverKey is all that a cover depends on. Buckets and retentions are whole minutes, so its times are too.
type coverKey struct {
	zone                   *time.Location
	keep                   Keep
	wholeSince             [len(Tiers)]int64
	first, last, nowMinute int64
}

// NewResolver returns one that remembers the last few windows.
func NewResolver() Resolver {
	const windows = 32
	covers, _ := lru.New[coverKey, Cover](windows) // the only error is for a size below 1
	return Resolver{covers}
}

// Resolve returns a cover whose buckets must not be changed.
func (r Resolver) Resolve(c *Calendar, w Window, now time.Time) (Cover, error) {
	return c.resolve(w, now, func(from, to time.Time) Cover {
		key := coverKey{c.Zone, c.Keep, c.WholeSince, MinuteOf(from), MinuteOf(to.Add(-time.Nanosecond)), MinuteOf(now)}
		cover, found := r.covers.Get(key)
		if !found {
			cover = c.roundOutward(from, to, now)
			cover.Buckets = slices.Clip(cover.Buckets)
			r.covers.Add(key, cover)
		}
		return cover
	})
}
