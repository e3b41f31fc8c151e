package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// parts is one source's users in one page, as bitmaps that are still to be
// joined. The bitmaps may be shared and must not be changed.
type parts []*roaring.Bitmap

func (p parts) size() int { return bitpage.UnionSize(p) }

func (p parts) union() *roaring.Bitmap { return bitpage.Union(p) }

// cell is one source's users in one page.
type cell struct {
	page   bitpage.Page
	source int
	unread int // stored pages
}

// walk calls visit with the users of each source in turn, page by page. It
// holds one round trip's worth of Redis's pages at a time, however many a cell has.
func (r *reading) walk(ctx context.Context, sources []source, pages []bitpage.Page, visit func(page bitpage.Page, source int, users parts) error) error {
	var cells []cell
	var refs []store.Ref
	for n, page := range pages {
		for i, s := range sources {
			before := len(refs)
			refs = r.view.AppendRefs(refs, s.event, page, s.Buckets)
			cells = append(cells, cell{page, i, len(refs) - before})
			if isLast := n == len(pages)-1 && i == len(sources)-1; isLast || max(len(refs), len(cells)/4) >= store.PagesPerTrip {
				if err := r.walkCells(ctx, sources, cells, refs, visit); err != nil {
					return err
				}
				cells, refs = cells[:0], refs[:0]
			}
		}
	}
	return nil
}

func (r *reading) walkCells(ctx context.Context, sources []source, cells []cell, refs []store.Ref, visit func(bitpage.Page, int, parts) error) error {
	var users parts // of the first cell, so far
	take := func(contents []store.Content) error {
		for len(cells) > 0 {
			c := &cells[0]
			for ; c.unread > 0 && len(contents) > 0; c.unread-- {
				users, contents = contents[0].AppendTo(users), contents[1:]
			}
			if c.unread > 0 {
				users = parts{users.union()}
				return nil
			}
			users = r.appendLocal(users, sources[c.source], c.page)
			for i := 0; r.only != nil && i < len(users); i++ {
				users[i] = roaring.And(users[i], r.only[c.page])
			}
			if err := cmp.Or(visit(c.page, c.source, users), redisrun.Diagnose(ctx.Err())); err != nil {
				return err
			}
			cells, users = cells[1:], users[:0]
		}
		return nil
	}
	if len(refs) == 0 {
		return take(nil)
	}
	return r.view.Read(ctx, refs, r.only, take)
}

// walkWhole calls visit once for each page, with the users of every source.
// The reading must have reserved a page of memory for each.
func (r *reading) walkWhole(ctx context.Context, sources []source, pages []bitpage.Page, visit func(bitpage.Page, []*roaring.Bitmap) error) error {
	each := make([]*roaring.Bitmap, len(sources))
	return r.walk(ctx, sources, pages, func(page bitpage.Page, source int, users parts) error {
		if each[source] = users.union(); source < len(sources)-1 {
			return nil
		}
		defer clear(each)
		return visit(page, each)
	})
}

func (r *reading) appendLocal(p parts, s source, page bitpage.Page) parts {
	local := r.local[s.event][page]
	first, _ := slices.BinarySearchFunc(local, s.Start, func(part localPart, start int64) int { return cmp.Compare(part.minute, start) })
	for _, part := range local[first:] {
		if part.minute >= s.End {
			break
		}
		p = append(p, part.offsets)
	}
	return p
}
