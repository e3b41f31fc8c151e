package read

import (
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// fewUsers is all the users of a group of unions, in one list. Among thousands of small events, going through the
// bitmaps of each page takes longer than the rest of an answer, since they are seldom in the processor's cache.
// The zero value is no list. Any change of the group's unions puts that back.
type fewUsers struct {
	// users is in the order of a listing, and never changes.
	users []bitpage.Bit
	// gaps is the sum of the cache's counts when the list was made, which is never 0.
	gaps uint64
}

// FewUsers returns the users of a single source, given all its pages, if they are few and the cache has them.
// The caller must not change the list.
func (q *Query) FewUsers(source []store.Source, pages []bitpage.Page) (users []bitpage.Bit, found bool) {
	if len(pages) == 0 {
		return nil, false
	}
	spec := specOfUsers(unionName, bitpage.Page{}, source)
	users, found = q.reader.cache.fewUsers(&spec, pages, q.now)
	isHidden := func(user bitpage.Bit) bool { return !q.showsAll(user.Page, user.Offset+1) }
	isUnsynced := func(page bitpage.Page) bool { return !q.isSynced(page.Lane) }
	return users, found && !slices.ContainsFunc(pages, isUnsynced) && !slices.ContainsFunc(users, isHidden)
}

func (c *cache) fewUsers(spec *resultSpec, pages []bitpage.Page, now time.Time) ([]bitpage.Bit, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.useGroup(spec, now)
	if g == nil || !slices.Equal(g.pages, pages) {
		return nil, false
	}
	var gaps uint64
	for _, count := range &c.gaps {
		gaps += count
	}
	if g.few.gaps != gaps {
		users, found := c.listFewUsers(g)
		if !found {
			return nil, false
		}
		g.few = fewUsers{users: users, gaps: gaps}
	}
	return g.few.users, true
}

// listFewUsers needs the lock to be held.
func (c *cache) listFewUsers(g *resultGroup) (users []bitpage.Bit, found bool) {
	const mostUsers = 32
	pageCount := len(g.pages)
	for i := range pageCount {
		page := g.pages[i]
		union, isCurrent := currentResult[*unionResult](c, g, page)
		hasEvicted := len(g.pages) < pageCount // as settling a union can
		if !isCurrent || hasEvicted || len(users)+int(union.size) > mostUsers {
			return nil, false
		}
		union.few = &g.few
		if union.size == 0 {
			continue
		}
		bitmaps := union.users.bitmaps()
		for offset := range roaring.Values(bitpage.Union(slices.DeleteFunc(bitmaps[:], isNil))) {
			users = append(users, bitpage.Bit{Page: page, Offset: offset})
		}
	}
	return slices.Clip(users), true
}

func isNil(users *roaring.Bitmap) bool { return users == nil }
