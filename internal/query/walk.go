package query

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// Visitor is given one source's users in one page. The source is an index into the sources of the walk.
// The parts may overlap: [bitpage.Union] joins them, and [bitpage.UnionSize] counts their users.
// The cache has the same bitmaps, so it must not change them.
type Visitor func(page bitpage.Page, source int, users bitpage.Parts) error

// Walk goes through the pages that may have users who matter, and in each through the
// sources in order. It calls visit with the users who are in Redis or pending, and pass the filter.
func (r *Reading) Walk(ctx context.Context, sources []store.Source, visit Visitor) error {
	return r.WalkPages(ctx, sources, r.Pages(sources), visit)
}

// WalkPages is [Reading.Walk] for the given pages.
func (r *Reading) WalkPages(ctx context.Context, sources []store.Source, pages []bitpage.Page, visit Visitor) error {
	only := r.onlyUsers()
	if only == nil && r.groups.sources == nil {
		return r.walkUnmasked(ctx, sources, pages, nil, visit)
	}
	return r.walkUnmasked(ctx, sources, pages, only, func(page bitpage.Page, source int, users bitpage.Parts) error {
		if only != nil {
			for i := range users {
				users[i] = roaring.And(users[i], only[page])
			}
		}
		return visit(page, source, r.Mask(page).applyToEach(users))
	})
}

// WalkCounts is [Reading.WalkPages] for a question about all users that needs only their number. With a filter it is faster.
func (r *Reading) WalkCounts(
	ctx context.Context, sources []store.Source, pages []bitpage.Page, visit func(page bitpage.Page, source, users int),
) error {
	if len(sources) == 1 && r.groups.sources != nil {
		pages = r.countCached(sources, pages, func(page bitpage.Page, users int) { visit(page, 0, users) })
	}
	return r.walkUnmasked(ctx, sources, pages, nil, func(page bitpage.Page, source int, users bitpage.Parts) error {
		visit(page, source, r.Mask(page).Count(users))
		return nil
	})
}

// countCached counts those pages of a single source whose union is cached, and returns the others.
func (r *Reading) countCached(source []store.Source, pages []bitpage.Page, visit func(bitpage.Page, int)) []bitpage.Page {
	counts := make([]read.MaskedCount, len(pages))
	for i, page := range pages {
		mask := r.Mask(page)
		counts[i] = read.MaskedCount{Mask: mask, Fingerprint: mask.fingerprint(), Pending: r.appendPending(nil, source[0], page)}
	}
	return r.stored.CountMasked(source, pages, counts, visit)
}

// walkUnmasked adds the pending marks to what is stored, and takes nobody out. Only is as in [read.Plan].
func (r *Reading) walkUnmasked(
	ctx context.Context, sources []store.Source, pages []bitpage.Page, only bitpage.Pages, visit Visitor,
) error {
	addPending := func(page bitpage.Page, source int, users bitpage.Parts) error {
		if err := visit(page, source, r.appendPending(users, sources[source], page)); err != nil {
			return err
		}
		return redisrun.Diagnose(ctx.Err())
	}
	return r.stored.Read(ctx, read.Plan{Sources: sources, Pages: pages, Only: only, Visit: addPending})
}

// WalkWhole calls visit once for each of the given pages, with the users of every source, which it must not
// change. The scope's Bytes must allow [PageBytes] for each source.
func (r *Reading) WalkWhole(
	ctx context.Context, sources []store.Source, pages []bitpage.Page,
	visit func(page bitpage.Page, users []*roaring.Bitmap) error,
) error {
	return r.WalkPages(ctx, sources, pages, wholePages(len(sources), visit))
}

// wholePages returns a visitor that gathers the users of so many sources, and calls visit after the last of each page.
func wholePages(sources int, visit func(page bitpage.Page, users []*roaring.Bitmap) error) Visitor {
	each := make([]*roaring.Bitmap, sources)
	return func(page bitpage.Page, source int, users bitpage.Parts) error {
		each[source] = bitpage.Union(users)
		if source < sources-1 {
			return nil
		}
		defer clear(each)
		return visit(page, each)
	}
}

// Pages returns, in the order of a listing, the pages in which the sources may have users who matter.
// There are none in a reading of a window without steps.
func (r *Reading) Pages(sources []store.Source) []bitpage.Page {
	if r.steps != nil && len(r.steps.Points) == 0 {
		return nil
	}
	if len(sources) == 1 && r.pending == nil && r.asked == nil {
		return slices.DeleteFunc(r.stored.Pages(sources[0].Event, sources[0].Buckets), r.ignores)
	}
	found := map[bitpage.Page]struct{}{}
	r.addStoredPages(found, sources)
	for _, pages := range r.pending {
		for page := range pages {
			found[page] = struct{}{}
		}
	}
	maps.DeleteFunc(found, func(page bitpage.Page, _ struct{}) bool { return r.ignores(page) })
	return slices.SortedFunc(maps.Keys(found), bitpage.Page.Compare)
}

// addStoredPages adds the pages in which Redis may have users of the sources.
func (r *Reading) addStoredPages(found map[bitpage.Page]struct{}, sources []store.Source) {
	for _, source := range sources {
		for _, page := range r.stored.Pages(source.Event, source.Buckets) {
			found[page] = struct{}{}
		}
	}
}

// fewUsers returns the users of a single source in its pages, in the order of a listing, where that is quick.
func (r *Reading) fewUsers(source []store.Source, pages []bitpage.Page) (users []bitpage.Bit, found bool) {
	if r.pending != nil || r.groups.sources != nil {
		return nil, false
	}
	return r.stored.FewUsers(source, pages)
}

// ignores reports whether a page has none of the users who matter.
func (r *Reading) ignores(page bitpage.Page) bool {
	return r.Mask(page).letsNobodyPass() || (r.asked != nil && r.onlyUsers()[page] == nil)
}

// pendingWithin returns the undelivered marks of one page whose minute lies in a source's span.
// Those for a date may be among them although the source lacks their day.
func (r *Reading) pendingWithin(source store.Source, page bitpage.Page) []pendingMinute {
	minutes := r.pending[source.Event][page]
	byMinute := func(pending pendingMinute, minute int64) int { return cmp.Compare(pending.minute, minute) }
	first, _ := slices.BinarySearchFunc(minutes, source.Start, byMinute)
	count, _ := slices.BinarySearchFunc(minutes[first:], source.End, byMinute)
	return minutes[first : first+count]
}

// appendPending appends a source's undelivered marks in one page.
func (r *Reading) appendPending(parts bitpage.Parts, source store.Source, page bitpage.Page) bitpage.Parts {
	for _, pending := range r.pendingWithin(source, page) {
		if pending.isIn(&source.Cover) {
			parts = append(parts, pending.offsets)
		}
	}
	return parts
}
