package reader

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// cell is one source's users in one page.
type cell struct {
	page   bitpage.Page
	source int
	unread int // stored pages
}

// Walk calls visit with the users of each source in turn, page by page, and
// fails if any cannot be read. It holds one round trip's worth of Redis's pages
// at a time, however many a source has. Where only has a page, its users are
// exact for those offsets alone. Visit must not walk itself.
func (v *View) Walk(ctx context.Context, sources []store.Source, pages []bitpage.Page, only bitpage.Pages,
	visit func(page bitpage.Page, source int, users bitpage.Parts) error) error {
	var cells []cell
	var refs []store.Ref
	for n, page := range pages {
		for i, s := range sources {
			before := len(refs)
			refs = store.AppendRefs(refs, s.Event, page, v.found.Registry[s.Event][page].Among(s.Buckets))
			cells = append(cells, cell{page, i, len(refs) - before})
			if isLast := n == len(pages)-1 && i == len(sources)-1; isLast || max(len(refs), len(cells)/4) >= PagesPerTrip {
				if err := v.walkCells(ctx, cells, refs, only, visit); err != nil {
					return err
				}
				cells, refs = cells[:0], refs[:0]
			}
		}
	}
	return nil
}

func (v *View) walkCells(ctx context.Context, cells []cell, refs []store.Ref, only bitpage.Pages, visit func(bitpage.Page, int, bitpage.Parts) error) error {
	var users bitpage.Parts // of the first cell, so far
	take := func(contents []bitpage.Parts) error {
		for len(cells) > 0 {
			c := &cells[0]
			for ; c.unread > 0 && len(contents) > 0; c.unread-- {
				users, contents = append(users, contents[0]...), contents[1:]
			}
			if c.unread > 0 {
				users = bitpage.Parts{bitpage.Union(users)}
				return nil
			}
			if err := visit(c.page, c.source, users); err != nil {
				return err
			}
			cells, users = cells[1:], users[:0]
		}
		return nil
	}
	if len(refs) == 0 {
		return take(nil)
	}
	return v.read(ctx, refs, only, take)
}
