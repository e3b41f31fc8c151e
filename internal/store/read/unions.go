package read

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// This file has the short ways to a warm answer about one source, whose union the cache has for each page.

// useUnions calls use, under the cache's lock, with the index of each page and its cached union, which
// is nil if the source has no users there. It stops at the first that the cache lacks, and returns how many it has had.
func (q *Query) useUnions(source []store.Source, pages []bitpage.Page, use func(i int, union *unionResult)) (used int) {
	if len(source[0].Buckets) == 0 {
		return 0
	}
	spec := specOfUsers(unionName, bitpage.Page{}, source)
	c := q.reader.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	group := c.useGroup(&spec, q.now)
	for i, page := range pages {
		union, found := currentResult[*unionResult](c, group, page)
		switch {
		case found && q.isSynced(page.Lane):
			use(i, union)
		case !q.found.Has(source[0], page):
			use(i, nil)
		default:
			return i
		}
	}
	return len(pages)
}

// visitUnions makes the first visits of a plan with one source, as far as the cache has them, and returns how many.
func (q *Query) visitUnions(plan *Plan) (visited int, err error) {
	const mostBitmaps = 3 // two of a union, and room for the query's pending marks
	var bitmaps bitpage.Parts
	var few [16]bitpage.Parts
	users := few[:0]
	visited = q.useUnions(plan.Sources, plan.Pages, func(i int, union *unionResult) {
		if union == nil || union.size == 0 {
			users = append(users, nil)
			return
		}
		if len(bitmaps) == 0 {
			bitmaps = make(bitpage.Parts, mostBitmaps*(len(plan.Pages)-i))
		}
		users = append(users, union.users.handOut(bitmaps[:0:mostBitmaps]))
		bitmaps = bitmaps[mostBitmaps:]
	})
	for i, page := range plan.Pages[:visited] {
		visible, err := q.mask(page, users[i])
		if err != nil {
			return 0, err
		}
		if err := plan.Visit(page, 0, visible); err != nil {
			return 0, err
		}
	}
	return visited, nil
}

// Count returns how many users some pages have, in a single source and among the pending ones together.
// Pending has the users of each page, or nil. It may be nil itself.
//
// It gives the same as a Read that adds up each page's union, but counts a cached result where it is.
// A result that is never handed out takes the journal's users in place.
func (q *Query) Count(ctx context.Context, source []store.Source, pages []bitpage.Page, pending bitpage.Pages) (int, error) {
	total := 0
	counted := q.useUnions(source, pages, func(i int, union *unionResult) {
		total += q.countUnion(pages[i], union, pending[pages[i]])
	})
	if counted == len(pages) {
		return total, nil
	}
	rest, err := q.countByReading(ctx, source, pages[counted:], pending)
	return total + rest, err
}

// countUnion takes nil for nobody.
func (q *Query) countUnion(page bitpage.Page, union *unionResult, pending *roaring.Bitmap) (count int) {
	if pending != nil {
		count = int(pending.GetCardinality())
	}
	if union == nil {
		return count
	}
	if pending == nil && q.showsAll(page, union.end) {
		return int(union.size)
	}
	for _, users := range union.users.bitmaps() {
		if users == nil {
			continue
		}
		users = q.visible(page, users)
		count += int(users.GetCardinality())
		if pending != nil {
			count -= int(users.AndCardinality(pending))
		}
	}
	return count
}

func (q *Query) countByReading(
	ctx context.Context, source []store.Source, pages []bitpage.Page, pending bitpage.Pages,
) (total int, err error) {
	addPage := func(page bitpage.Page, _ int, users bitpage.Parts) error {
		if pending[page] != nil {
			users = append(users, pending[page])
		}
		total += bitpage.UnionSize(users)
		return nil
	}
	err = q.Read(ctx, Plan{Sources: source, Pages: pages, Visit: addPage})
	return total, err
}
