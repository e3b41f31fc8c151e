package store

import (
	"strconv"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

func TestTheCacheKeepsTheLatestPagesWithinItsBytes(t *testing.T) {
	cache, users := newPageCache(10_000), roaring.BitmapOf(1, 2, 3)
	at := func(i int) location { return location{name: strconv.Itoa(i)} }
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
