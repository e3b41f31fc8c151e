package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/store"
)

// parts is one source's users in one page, as bitmaps that are still to be
// joined. The bitmaps may be shared and must not be changed.
type parts []*roaring.Bitmap

func (p parts) size() int { return store.UnionSize(p) }

func (p parts) union() *roaring.Bitmap { return store.Union(p) }

func unions(each []parts) []*roaring.Bitmap {
	users := make([]*roaring.Bitmap, len(each))
	for i, p := range each {
		users[i] = p.union()
	}
	return users
}

// walk calls visit for each page in turn, with the users of each source in it.
// Working a page at a time bounds memory, while one round trip reads as many
// pages as is useful.
func (r *reading) walk(ctx context.Context, sources []source, pages []store.Page, visit func(store.Page, []parts) error) error {
	for len(pages) > 0 {
		var refs []store.Ref
		var counts []int // of refs, for each page and source
		taken := 0
		for ; taken < len(pages) && len(refs) < store.PagesPerTrip/2 && len(counts) < 64*store.PagesPerTrip; taken++ {
			for _, s := range sources {
				before := len(refs)
				refs = r.view.AppendRefs(refs, s.event, pages[taken], s.Buckets)
				counts = append(counts, len(refs)-before)
			}
		}
		contents, err := r.view.Read(ctx, refs, r.only)
		if err != nil {
			return err
		}
		each := make([]parts, len(sources))
		for _, page := range pages[:taken] {
			for i, s := range sources {
				each[i] = r.appendLocal(each[i][:0], s, page)
				for _, content := range contents[:counts[0]] {
					each[i] = content.AppendTo(each[i])
				}
				contents, counts = contents[counts[0]:], counts[1:]
				if r.only != nil {
					for n, part := range each[i] {
						each[i][n] = roaring.And(part, r.only[page])
					}
				}
			}
			if err := cmp.Or(visit(page, each), store.Diagnose(ctx.Err())); err != nil {
				return err
			}
		}
		pages = pages[taken:]
	}
	return nil
}

func (r *reading) appendLocal(p parts, s source, page store.Page) parts {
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
