package read

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Count returns how many users some pages have, in the source and among the pending ones together.
//
// It gives the same as a Read that adds up each page's union, but counts a cached result where it is. A result
// that is never handed out takes the journal's users in place, which is most of what makes a warm count cheap.
func (q *Query) Count(
	ctx context.Context, source store.Source, pages []bitpage.Page, pending func(bitpage.Page) bitpage.Parts,
) (total int, err error) {
	sources := []store.Source{source}
	if err := q.catchUp(ctx, q.lanesWith(sources, pages)); err != nil {
		return 0, err
	}
	var uncached []bitpage.Page
	for _, page := range pages {
		if count, found := q.countCached(sources, page, pending(page)); found {
			total += count
		} else {
			uncached = append(uncached, page)
		}
	}
	addPage := func(page bitpage.Page, _ int, users bitpage.Parts) error {
		total += bitpage.UnionSize(append(users, pending(page)...))
		return nil
	}
	err = q.Read(ctx, Plan{Sources: sources, Pages: uncached, Visit: addPage})
	return total, err
}

// countCached counts one page of a single source, if the cache has its union.
func (q *Query) countCached(source []store.Source, page bitpage.Page, pending bitpage.Parts) (count int, found bool) {
	if !q.found.Has(source[0], page) {
		return 0, false
	}
	var others *roaring.Bitmap
	if len(pending) > 0 {
		others = bitpage.Union(pending)
		count = int(others.GetCardinality())
	}
	spec := specOfUsers(unionName, page, source)
	found = useResult(q.reader.cache, &spec, q.now, func(result *unionResult) {
		for _, users := range result.users.bitmaps() {
			if users == nil {
				continue
			}
			users = q.visible(page, users)
			count += int(users.GetCardinality())
			if others != nil {
				count -= int(users.AndCardinality(others))
			}
		}
	})
	return count, found && q.isSynced(page.Lane)
}
