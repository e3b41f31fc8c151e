package reader

import (
	"math"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// cachedPage is a page as last read. It is never served unchecked: every read
// asks Redis whether the header, and the lane's write stamp, still match.
type cachedPage struct {
	packed  bitpage.Packed
	plain   *roaring.Bitmap
	stamp   string // the lane's write stamp when plain was read
	bytes   int64
	expires time.Time
}

// pageCache keeps the most recently used pages within a number of bytes.
type pageCache struct {
	mu       sync.Mutex
	pages    *simplelru.LRU[store.Location, cachedPage]
	bytes    int64
	maxBytes int64
	swept    time.Time
}

func newPageCache(maxBytes int64) *pageCache {
	cache := &pageCache{maxBytes: maxBytes}
	// The only error is for a size below 1.
	cache.pages, _ = simplelru.NewLRU(math.MaxInt, func(_ store.Location, page cachedPage) { cache.bytes -= page.bytes })
	return cache
}

func (c *pageCache) get(at store.Location) cachedPage {
	c.mu.Lock()
	defer c.mu.Unlock()
	page, _ := c.pages.Get(at)
	return page
}

func (c *pageCache) put(at store.Location, page cachedPage) {
	const entryBytes = 256
	page.bytes = int64(entryBytes + len(at.Name))
	for _, users := range []*roaring.Bitmap{page.packed.Users, page.plain} {
		if users != nil {
			page.bytes += ident.BitmapHeapBytes(users)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pages.Remove(at)
	if page.packed.Users == nil && page.plain == nil {
		return
	}
	c.pages.Add(at, page)
	for c.bytes += page.bytes; c.bytes > c.maxBytes; {
		c.pages.RemoveOldest()
	}
}

// sweep drops, at most once a minute, the pages whose keys have expired.
// They would otherwise fill the cache of a process that only ever asks who is online.
func (c *pageCache) sweep(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.swept).Abs() < time.Minute {
		return
	}
	c.swept = now
	for _, at := range c.pages.Keys() {
		if page, _ := c.pages.Peek(at); page.expires.Before(now) {
			c.pages.Remove(at)
		}
	}
}
