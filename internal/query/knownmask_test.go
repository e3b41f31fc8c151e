package query

import (
	"runtime"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

func TestViewsKeepNoLargeGroupInMemory(t *testing.T) {
	var page bitpage.Page
	readingOf := func(customers *roaring.Bitmap, staff ...uint32) *Reading {
		mask := &Mask{}
		mask.add(groupPageOf(bitpage.Parts{customers}, false))
		mask.add(groupPageOf(bitpage.Parts{roaring.BitmapOf(staff...)}, true))
		return &Reading{attempt: &Attempt{}, groups: groups{masks: map[bitpage.Page]*Mask{page: mask}}}
	}
	customers := roaring.New()
	customers.AddRange(0, 100_000)
	known := readingOf(customers, 1).knownGroups()

	runtime.GC()
	changed, areKnown := readingOf(customers, 2).changedPages(known.masks)
	if !areKnown || !changed[page].Equals(roaring.BitmapOf(1, 2)) {
		t.Errorf("while the cache has the group, the changes are %v", changed)
	}

	customers = customers.Clone() // as when the cache has given it up, and has read it again
	runtime.GC()
	if changed, areKnown := readingOf(customers, 1).changedPages(known.masks); !areKnown || len(changed) > 0 {
		t.Errorf("the same members give the changes %v, known %v", changed, areKnown)
	}
	if _, areKnown := readingOf(customers, 2).changedPages(known.masks); areKnown {
		t.Error("the earlier bitmap is still in memory")
	}
}
