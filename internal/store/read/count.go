package read

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Count returns how many users some pages have in the source and among the pending ones together.
func (v *View) Count(ctx context.Context, source store.Source, pages []bitpage.Page, pending func(bitpage.Page) bitpage.Parts) (total int, err error) {
	sources := []store.Source{source}
	if err := v.catchUp(ctx, v.lanesWith(sources, pages)); err != nil {
		return 0, err
	}
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool {
		size, known := v.countMemo(source, page, pending(page))
		total += size
		return known
	})
	err = v.Read(ctx, Plan{
		Sources: sources, Pages: pages,
		Visit: func(page bitpage.Page, _ int, users bitpage.Parts) error {
			total += bitpage.UnionSize(append(users, pending(page)...))
			return nil
		},
	})
	return total, err
}

// countMemo counts inside the cache. A memo that is never handed out takes
// the journal's users in place, which is most of what makes a warm count cheap.
func (v *View) countMemo(source store.Source, page bitpage.Page, pending bitpage.Parts) (size int, known bool) {
	if !v.found.Has(source, page) {
		return 0, false
	}
	var others *roaring.Bitmap
	if len(pending) > 0 {
		others = bitpage.Union(pending)
	}
	c := v.reader.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	it, _ := c.memos.Get(keyOf(source, page, ""))
	if !c.current(it) || c.lanes[page.Lane].line != v.lanes[page.Lane].line {
		return 0, false
	}
	it.expires = v.now.Add(lifeOf(source))
	for _, users := range [...]*roaring.Bitmap{it.users, it.added} { // which have nobody in common
		if users == nil {
			continue
		}
		users = v.unmasked(page, users)
		if size += int(users.GetCardinality()); others != nil {
			size -= int(users.AndCardinality(others))
		}
	}
	if others != nil {
		size += int(others.GetCardinality())
	}
	return size, true
}
