package query

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// userPages is the users of one selector, with an element for each page that has any.
// Unlike [bitpage.Pages] it is small for a small event, and shares the users with the cache.
type userPages []pageUsers

// pageUsers is the users in one page, as the cache has them: few from sheets, or else many. They never change.
type pageUsers struct {
	page bitpage.Page
	few  bitpage.Offsets
	many *roaring.Bitmap
}

func (p pageUsers) len() int {
	if p.many != nil {
		return int(p.many.GetCardinality())
	}
	return p.few.Len()
}

func (p pageUsers) has(offset uint32) bool {
	if p.many != nil {
		return p.many.Contains(offset)
	}
	return p.few.Has(offset)
}

func (p pageUsers) bitmap() *roaring.Bitmap {
	if p.many != nil {
		return p.many
	}
	return p.few.Bitmap()
}

// appendWithout appends the users whom the others, in the same page, lack.
func (p pageUsers) appendWithout(bits []bitpage.Bit, others pageUsers) []bitpage.Bit {
	switch {
	case p == others: // the cache gives the same bitmap for a page that has not changed
	case p.many != nil:
		for offset := range roaring.Values(roaring.AndNot(p.many, others.bitmap())) {
			bits = append(bits, bitpage.Bit{Page: p.page, Offset: offset})
		}
	default:
		for i := range p.few.Len() {
			if offset := p.few.At(i); !others.has(offset) {
				bits = append(bits, bitpage.Bit{Page: p.page, Offset: offset})
			}
		}
	}
	return bits
}

func (u userPages) len() (users int) {
	for _, page := range u {
		users += page.len()
	}
	return users
}

// in returns the users in a page, which may be nobody.
func (u userPages) in(page bitpage.Page) pageUsers {
	for _, users := range u {
		if users.page == page {
			return users
		}
	}
	return pageUsers{page: page}
}

// with adds users to a list that is being read from sheets, and so has no bitmaps.
func (u userPages) with(page bitpage.Page, users bitpage.Offsets) userPages {
	for i := range u {
		if u[i].page == page {
			u[i].few = u[i].few.Or(users)
			return u
		}
	}
	return append(u, pageUsers{page: page, few: users})
}

// unionOf returns each user of some lists once.
func unionOf(lists []userPages) userPages {
	if len(lists) == 1 {
		return lists[0]
	}
	parts := map[bitpage.Page]bitpage.Parts{}
	for _, list := range lists {
		for _, users := range list {
			parts[users.page] = append(parts[users.page], users.bitmap())
		}
	}
	union := make(userPages, 0, len(parts))
	for page, bitmaps := range parts {
		union = append(union, pageUsers{page: page, many: bitpage.Union(bitmaps)})
	}
	return union
}
