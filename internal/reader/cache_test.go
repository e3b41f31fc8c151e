package reader

import (
	"strconv"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/store"
)

func TestTheCacheKeepsTheLatestPagesWithinItsBytes(t *testing.T) {
	cache, users := newPageCache(10_000), roaring.BitmapOf(1, 2, 3)
	at := func(i int) store.Location { return store.Location{Name: strconv.Itoa(i)} }
	for i := range 1000 {
		cache.put(at(i), cachedPage{plain: users})
		cache.put(at(i), cachedPage{plain: users})
		cache.get(at(0))
		if cache.bytes > 10_000 {
			t.Fatalf("%d bytes after %d pages", cache.bytes, i+1)
		}
	}
	if cache.get(at(0)).plain == nil || cache.get(at(1)).plain != nil || cache.get(at(990)).plain == nil {
		t.Error("want the page in use and the newest ones kept, and the old ones gone")
	}
}

func TestExpiredPagesLeaveTheCache(t *testing.T) {
	cache, now := newPageCache(10_000), time.Unix(1_800_000_000, 0)
	old, live := store.Location{Name: "old"}, store.Location{Name: "live"}
	cache.put(live, cachedPage{plain: roaring.BitmapOf(1), expires: now.Add(time.Second)})
	bytes := cache.bytes
	cache.put(old, cachedPage{plain: roaring.BitmapOf(1), expires: now.Add(-time.Second)})
	if cache.sweep(now); cache.get(old).plain != nil || cache.get(live).plain == nil || cache.bytes != bytes {
		t.Errorf("%d pages and %d bytes are left", cache.pages.Len(), cache.bytes)
	}
}
