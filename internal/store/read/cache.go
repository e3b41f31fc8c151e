package read

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// cache keeps the most recently used items within a number of bytes, and
// up to date with the journals. It is safe for concurrent use.
type cache struct {
	mu    sync.Mutex
	lanes [bitpage.Lanes]follower
	pages *simplelru.LRU[store.Ref, *item]
	// Memos are kept apart, since the long read that makes one would push the others out.
	memos   *simplelru.LRU[memoKey, *item]
	memosOf map[eventPage][]*item
	catalog *catalog // nil until a pattern is asked for
	// latest is the buckets of the last change, which most of the next share.
	latest *[len(calendar.Tiers)]calendar.Bucket

	bytes, memoBytes, maxBytes int64
	swept                      time.Time
	restarts                   atomic.Uint64 // of any lane
}

type eventPage struct {
	event string
	page  bitpage.Page
}

func newCache(maxBytes int64) *cache {
	c := &cache{maxBytes: maxBytes, memosOf: map[eventPage][]*item{}}
	// The only error is for a size below 1.
	c.pages, _ = simplelru.NewLRU(math.MaxInt, func(_ store.Ref, it *item) { c.release(it) })
	c.memos, _ = simplelru.NewLRU(math.MaxInt, func(_ memoKey, it *item) { c.release(it) })
	return c
}

func (c *cache) release(it *item) {
	c.charge(it, -it.bytes)
	it.cached = false
	for _, key := range it.memo.dependencies() {
		if c.memosOf[key] = slices.DeleteFunc(c.memosOf[key], func(other *item) bool { return other == it }); len(c.memosOf[key]) == 0 {
			delete(c.memosOf, key)
		}
	}
}

func (c *cache) charge(it *item, bytes int64) {
	if it.cached {
		if it.bytes, c.bytes = it.bytes+bytes, c.bytes+bytes; it.memo != nil {
			c.memoBytes += bytes
		}
	}
}

// reweigh follows a change to an item.
func (c *cache) reweigh(it *item) {
	c.charge(it, it.weigh()-it.bytes)
	c.trim()
}

func (c *cache) trim() {
	for c.bytes > c.maxBytes {
		if c.memoBytes > c.maxBytes/4*3 || c.pages.Len() == 0 {
			c.memos.RemoveOldest()
		} else {
			c.pages.RemoveOldest()
		}
	}
}

// current reports whether the item can be served as it is, and settles it.
func (c *cache) current(it *item) bool {
	if it == nil || it.loading || it.era == 0 || it.era != c.lanes[it.lane].era || len(it.unconfirmed) > 0 {
		return false
	}
	if it.settle() {
		c.reweigh(it)
	}
	return true
}

// openPage appends a page's users to parts if the journal vouches for them.
// Otherwise it returns an item to read into, which has what the cache knew of
// the page, and must be closed. Only an item that is to be kept takes its place.
func (c *cache) openPage(parts bitpage.Parts, ref store.Ref, keep bool, expires time.Time) (bitpage.Parts, *item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, _ := c.pages.Get(ref)
	if c.current(known) {
		return known.appendTo(parts), nil
	}
	it := &item{lane: ref.Page.Lane, era: c.lanes[ref.Page.Lane].era, loading: true, expires: expires}
	if ref.Sheet {
		it.folded = c.lanes[it.lane].folded
	}
	if ref.Sheet && !ref.Shared {
		c.lanes[it.lane].addUnfolded(it, ref.Event, ref.Page, []calendar.Bucket{ref.Bucket})
	}
	if known != nil {
		it.content, keep = known.content, keep && !known.loading
	}
	if keep {
		c.pages.Remove(ref)
		c.pages.Add(ref, it)
		it.cached = true
		c.reweigh(it)
	}
	return parts, it
}

// fill ends the loading of an item that was read while the journal stood at
// the given places, and appends its users to parts.
func (c *cache) fill(parts bitpage.Parts, it *item, read content, heads ...journal.Position) bitpage.Parts {
	c.mu.Lock()
	defer c.mu.Unlock()
	it.content, it.loading = read, false
	it.settle()
	parts = it.appendTo(parts)
	if it.cached && it.era != 0 {
		it.unconfirmed = slices.Clone(heads)
		c.lanes[it.lane].confirm(it)
	}
	c.reweigh(it)
	return parts
}

// abandon closes the items that are still loading.
func (c *cache) abandon(items ...*item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range items {
		if it != nil && it.loading {
			it.loading = false
			it.unfollow()
		}
	}
}

// apply brings the items that a change concerns up to date.
func (c *cache) apply(change placedChange) {
	for _, bucket := range change.buckets {
		if change.Tiers.Has(bucket.Tier) {
			if it, known := c.pages.Peek(store.Ref{Event: change.Event, Page: change.Page, Bucket: bucket, Sheet: change.Unfolded}); known {
				c.tell(it, change.Users)
			}
		}
	}
	for _, event := range [...]string{change.Event, anyPattern} {
		for _, it := range c.memosOf[eventPage{event, change.Page}] {
			switch users, concerned := it.memo.concerns(change); {
			case !concerned:
			case !it.memo.byEvent:
				c.tell(it, users)
			case change.Unfolded && it.era != 0:
				c.charge(it, it.addEntry(change.Event, users))
			}
		}
	}
	if c.catalog != nil {
		c.catalog.note(change)
	}
}

// tell adds users to an item, or stops following it if they are not listed.
// A loading item keeps what it has, since the query that reads it needs the unfolded users.
func (c *cache) tell(it *item, users bitpage.Offsets) {
	const mostWaiting = 2 * bitpage.PlainBytes // past which reading the page again is as cheap
	before := it.waitingBytes
	switch {
	case it.era == 0:
	case users != "" && it.waitingBytes < mostWaiting:
		it.add(users)
	case it.loading:
		it.era = 0
	default:
		it.unfollow()
	}
	c.charge(it, int64(it.waitingBytes-before))
}

// sweep drops, at most once a minute, the items that have expired or are useless.
// They would otherwise fill the cache of a process that only ever asks who is online.
func (c *cache) sweep(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.swept).Abs() < time.Minute {
		return
	}
	if c.swept = now; c.catalog != nil && now.Sub(c.catalog.made).Abs() > catalogLife {
		c.catalog = nil
	}
	for _, ref := range c.pages.Keys() {
		if it, _ := c.pages.Peek(ref); it.expires.Before(now) {
			c.pages.Remove(ref)
		}
	}
	for _, key := range c.memos.Keys() {
		if it, _ := c.memos.Peek(key); it.expires.Before(now) || it.era != c.lanes[it.lane].era {
			c.memos.Remove(key)
		}
	}
}
