package read

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// cache keeps pages and results within a number of bytes. It is safe for concurrent use.
//
// An entry goes through these steps:
//
//  1. beginPage or beginResult adds it before anything is read. It collects changes from then on,
//     so that none falls between the read and the journal.
//  2. fill gives it what was read, or else abandon gives it up.
//  3. confirm lets it be served, once the follower has found that the read fits the journal.
//  4. It is served until a change makes it outdated, or its lane has a gap.
type cache struct {
	mu    sync.Mutex
	pages *simplelru.LRU[pageKey, *cacheEntry]
	// Results are kept apart, since the long read that makes one would push the others out.
	results *groupList
	// copies is the results that are not much smaller than their pages.
	copies *groupList
	// dependents has the results that a change of each event may concern.
	dependents map[string][]*resultGroup
	// summaryDays has at least the days of the summaries among pages.
	summaryDays summaryDays
	// gaps counts, for each lane, the times that changes may have been missed. It is 0 until the lane is followed.
	gaps [bitpage.Lanes]uint64
	// looks is how many looks inside Redis have not been spent on pages yet. See buysPage.
	looks int
	// hasSearchedByEvent is set from the first call of LastSeenByEvent on.
	hasSearchedByEvent atomic.Bool

	bytes       int64
	resultBytes int64
	maxBytes    int64
	// names takes a part of maxBytes.
	names   *store.NameCache
	sweptAt time.Time

	// The rest is for cacheroom.go. now is the time of the latest query, and uses counts the uses of groups.
	now  time.Time
	uses uint64
	// lastUses has the last use of some groups that have left the cache.
	lastUses      *simplelru.LRU[resultKey, uint64]
	namesAreShort bool
}

// pageKey is what the cache knows a page by. It has the parts of a [store.Ref] without
// gaps between them, so that a map hashes them in two steps instead of six.
type pageKey struct {
	// event is "" for a sheet, which is the same whichever event of its slot names it.
	event       string
	span        calendar.Span
	date        calendar.Date
	number      uint16
	lane        bitpage.Lane
	tier        calendar.Tier
	slot        uint8
	summaryDays uint8
}

func keyOf(ref store.Ref) pageKey {
	key := pageKey{
		span: ref.Bucket.Span, date: ref.Bucket.Date, tier: ref.Bucket.Tier,
		number: ref.Page.Number, lane: ref.Page.Lane, summaryDays: ref.SummaryDays,
	}
	if ref.Sheet {
		key.slot = bitpage.SlotOf(ref.Event)
	} else {
		key.event = ref.Event
	}
	return key
}

// cacheEntry is a page or a result in the cache. The cache's lock guards it.
type cacheEntry struct {
	content content
	lane    bitpage.Lane
	// group is nil for a page.
	group *resultGroup

	// gaps is the lane's count when the entry was begun.
	gaps        uint64
	isLoading   bool
	isConfirmed bool
	// isOutdated is set once the entry has missed a change. A page is then still worth having, since Redis need
	// not send what has stayed the same.
	isOutdated bool

	// isKept is set while the entry is in the cache, which has charged it so many bytes.
	isKept  bool
	charged int64
	// expires is for a page. A result's group has its own.
	expires time.Time
}

func (e *cacheEntry) weigh() int64 {
	const pageBytes, resultBytes = 400, 200 // a result's key is its group's
	if e.group != nil {
		return resultBytes + e.content.bytes()
	}
	return pageBytes + e.content.bytes()
}

func newCache(maxBytes int64, names *store.NameCache) *cache {
	c := &cache{maxBytes: maxBytes, names: names, dependents: map[string][]*resultGroup{}}
	// The only error is for a size below 1.
	c.pages, _ = simplelru.NewLRU(math.MaxInt, func(_ pageKey, e *cacheEntry) { c.release(e) })
	c.results, _ = simplelru.NewLRU(math.MaxInt, func(_ resultKey, g *resultGroup) { c.releaseGroup(g) })
	c.copies, _ = simplelru.NewLRU(math.MaxInt, func(_ resultKey, g *resultGroup) { c.releaseGroup(g) })
	c.lastUses, _ = simplelru.NewLRU[resultKey, uint64](rememberedGroups, nil)
	c.setNamesShort(false)
	return c
}

// page appends a page's users to parts, if the cache has them and they are current. For a sheet, see takeSheets.
func (c *cache) page(parts bitpage.Parts, ref store.Ref) (_ bitpage.Parts, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, _ := c.pages.Get(keyOf(ref))
	if !c.prepare(e) {
		return parts, false
	}
	return e.content.(*cachedUsers).handOut(parts), true
}

// pageContent is the content of a page's own keys, or of a sheet.
type pageContent interface {
	content
	// inherit takes over from an earlier copy of the page what Redis need not send again.
	inherit(known content)
}

// beginPage returns an entry for a page that is about to be fetched, and puts what the cache knew of it into users.
// The entry takes the page's place only if keep is set and no other query is fetching it or has just done so.
func (c *cache) beginPage(ref store.Ref, users pageContent, keep bool, expires time.Time) *cacheEntry {
	key := keyOf(ref)
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, found := c.pages.Peek(key); found {
		users.inherit(known.content)
		keep = keep && !known.isLoading && !c.isCurrent(known)
	}
	e := c.newEntry(ref.Page.Lane, users, expires)
	if keep {
		c.pages.Remove(key)
		c.pages.Add(key, e)
		c.summaryDays.add(key)
		e.isKept = true
		c.reweigh(e)
	}
	return e
}

// fill ends an entry's loading. It calls set, which gives the content what was read, under the cache's lock.
func (c *cache) fill(e *cacheEntry, set func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set()
	e.isLoading = false
	c.reweigh(e)
}

// abandon gives up an entry if it is still loading. The entry may be nil.
func (c *cache) abandon(e *cacheEntry) {
	if e == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.isLoading {
		e.isLoading = false
		c.outdate(e)
	}
}

// confirm lets an entry that has been filled be served.
func (c *cache) confirm(e *cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.isConfirmed = true
}

// distrust keeps an entry from being served. A query that is loading it still gets its users.
func (c *cache) distrust(e *cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outdate(e)
}

// mayServe reports whether an entry has any prospect of being served.
func (c *cache) mayServe(e *cacheEntry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return e.isKept && c.isFollowed(e)
}

// locked calls read under the cache's lock, for content that a query has not copied.
func (c *cache) locked(read func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return read()
}

// noteGap is for when a lane may have changed in ways that apply has not been told of. Its entries are then outdated.
func (c *cache) noteGap(lane bitpage.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gaps[lane]++
}

// apply brings the entries that a change concerns up to date.
func (c *cache) apply(change datedChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ref := store.Ref{Event: change.Event, Page: change.Page, Sheet: change.Unfolded}
	for _, bucket := range change.buckets {
		if !change.Tiers.Has(bucket.Tier) {
			continue
		}
		ref.Bucket = bucket
		if e, found := c.pages.Peek(keyOf(ref)); found {
			c.applyTo(e, change)
		}
	}
	c.applyToSummaries(change)
	for _, event := range [...]string{change.Event, anyPattern} {
		for _, g := range c.dependents[event] {
			if e := g.entryOf(change.Page); e != nil {
				c.applyTo(e, change)
			}
		}
	}
	c.trim(nil)
}

// sweep drops, at most once a minute, the entries that have expired and the results that are outdated.
// They would otherwise fill the cache of a process that only ever asks who is online.
func (c *cache) sweep(now time.Time) (swept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = now
	if now.Sub(c.sweptAt).Abs() < time.Minute {
		return false
	}
	c.sweptAt = now
	c.summaryDays = summaryDays{}
	for _, key := range c.pages.Keys() {
		if e, _ := c.pages.Peek(key); e.expires.Before(now) {
			c.pages.Remove(key)
		} else {
			c.summaryDays.add(key)
		}
	}
	c.sweepResults(now)
	c.restoreNames()
	return true
}

// room returns the bytes that names have left for pages and results.
func (c *cache) room() int64 { return c.maxBytes - min(c.names.SharedBytes(), c.maxBytes/2) }

// The methods below need the lock to be held.

func (c *cache) newEntry(lane bitpage.Lane, content content, expires time.Time) *cacheEntry {
	gaps := c.gaps[lane]
	return &cacheEntry{content: content, lane: lane, gaps: gaps, isLoading: true, isOutdated: gaps == 0, expires: expires}
}

// isFollowed reports whether the entry has had every change since it was begun.
func (c *cache) isFollowed(e *cacheEntry) bool { return !e.isOutdated && e.gaps == c.gaps[e.lane] }

func (c *cache) isCurrent(e *cacheEntry) bool { return e.isConfirmed && c.isFollowed(e) }

// prepare reports whether an entry, which may be nil, can be served, and settles it if so.
func (c *cache) prepare(e *cacheEntry) bool {
	if e == nil || !c.isCurrent(e) {
		return false
	}
	if e.content.settle() {
		c.reweigh(e)
	}
	return true
}

func (c *cache) applyTo(e *cacheEntry, change datedChange) {
	if e.isOutdated {
		return
	}
	grown, ok := e.content.apply(change)
	c.charge(e, grown)
	if !ok {
		c.outdate(e)
	}
}

// outdate stops following an entry. One that is loading keeps its changes, since its query needs the unfolded users.
func (c *cache) outdate(e *cacheEntry) {
	e.isOutdated = true
	if !e.isLoading {
		e.content.forgetChanges()
		c.charge(e, e.weigh()-e.charged)
	}
}

// reweigh charges an entry for its present size, and makes room for that.
func (c *cache) reweigh(e *cacheEntry) {
	c.charge(e, e.weigh()-e.charged)
	c.trim(e)
}

func (c *cache) charge(e *cacheEntry, bytes int64) {
	if !e.isKept {
		return
	}
	e.charged += bytes
	c.bytes += bytes
	if e.group != nil {
		c.resultBytes += bytes
	}
}

// release is called for each entry that leaves the cache.
func (c *cache) release(e *cacheEntry) {
	c.charge(e, -e.charged)
	e.isKept = false
}
