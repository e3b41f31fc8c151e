package query

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/read"
)

// walk calls visit with the users of each source in turn, page by page: those
// in Redis and those that are pending, of the users that matter.
func (r *Reading) walk(ctx context.Context, sources []source, pages []bitpage.Page, visit func(page bitpage.Page, source int, users bitpage.Parts) error) error {
	return r.view.Read(ctx, read.Plan{
		Sources: sources, Pages: pages, Only: r.only,
		Visit: func(page bitpage.Page, source int, users bitpage.Parts) error {
			users = r.appendLocal(users, sources[source], page)
			for i := 0; r.only != nil && i < len(users); i++ {
				users[i] = roaring.And(users[i], r.only[page])
			}
			return cmp.Or(visit(page, source, users), redisrun.Diagnose(ctx.Err()))
		},
	})
}

// walkWhole calls visit once for each page, with the users of every source.
// The reading must have reserved a page of memory for each.
func (r *Reading) walkWhole(ctx context.Context, sources []source, pages []bitpage.Page, visit func(bitpage.Page, []*roaring.Bitmap) error) error {
	each := make([]*roaring.Bitmap, len(sources))
	return r.walk(ctx, sources, pages, func(page bitpage.Page, source int, users bitpage.Parts) error {
		if each[source] = bitpage.Union(users); source < len(sources)-1 {
			return nil
		}
		defer clear(each)
		return visit(page, each)
	})
}

func (r *Reading) appendLocal(p bitpage.Parts, s source, page bitpage.Page) bitpage.Parts {
	local := r.local[s.Event][page]
	first, _ := slices.BinarySearchFunc(local, s.Start, func(part localPart, start int64) int { return cmp.Compare(part.minute, start) })
	for _, part := range local[first:] {
		if part.minute >= s.End {
			break
		}
		p = append(p, part.offsets)
	}
	return p
}

// pages returns, in listing order, the pages in which the sources may have users that matter.
func (r *Reading) pages(sources []source) []bitpage.Page {
	found := map[bitpage.Page]struct{}{}
	for _, s := range sources {
		for _, page := range r.view.Pages(s.Event, s.Buckets) {
			found[page] = struct{}{}
		}
	}
	for _, pages := range r.local {
		for page := range pages {
			found[page] = struct{}{}
		}
	}
	maps.DeleteFunc(found, func(page bitpage.Page, _ struct{}) bool { return r.only != nil && r.only[page] == nil })
	return slices.SortedFunc(maps.Keys(found), bitpage.Page.Compare)
}
