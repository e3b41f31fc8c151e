package read

import (
	"context"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// entries is the users that each of a pattern's events has in one page of some sheets.
type entries map[string]bitpage.Offsets

const entryBytes = 64 // apart from the name and the users

// add copies, or a few users would keep a whole sheet or record in memory. It returns the bytes added.
func (e entries) add(event string, users bitpage.Offsets) int64 {
	before, known := e[event]
	if !known {
		e[strings.Clone(event)] = bitpage.Offsets(strings.Clone(string(users)))
		return int64(entryBytes + len(event) + len(users))
	}
	after := before.Or(users)
	e[strings.Clone(event)] = after // a map replaces the key too
	return int64(len(after) - len(before))
}

func (e entries) addSheet(sheet bitpage.Sheet, pattern string) {
	sheet.EachWith(strings.TrimSuffix(pattern, "*"), func(event []byte, users bitpage.Offsets) { e.add(string(event), users) })
}

func (e entries) union() *roaring.Bitmap {
	var all []uint32
	for _, users := range e {
		for i := range users.Len() {
			all = append(all, users.At(i))
		}
	}
	slices.Sort(all)
	return roaring.BitmapOf(all...)
}

// unfoldedOf returns the users that a pattern's sheets may still lack. It must come before they are read.
func (c *cache) unfoldedOf(pattern store.Source, page bitpage.Page) entries {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := entries{}
	for key, changes := range c.lanes[page.Lane].unfolded {
		if key.page != page || !ident.Selects(pattern.Event, key.event) {
			continue
		}
		for _, change := range changes {
			if change.isIn(pattern.Buckets) {
				found.add(key.event, change.Users)
			}
		}
	}
	return found
}

func (w *walking) readSourceBySource(ctx context.Context) error {
	sources := w.sources
	pages, lanes := make([][]bitpage.Page, len(sources)), bitpage.LaneSet(0)
	for i, source := range sources {
		pages[i] = w.pagesOf(source)
		for _, page := range pages[i] {
			lanes |= page.Lane.Set()
		}
	}
	if err := w.catchUp(ctx, lanes); err != nil {
		return err
	}
	for source := range sources {
		for _, page := range pages[source] {
			if err := w.add(ctx, page, source); err != nil {
				return err
			}
		}
	}
	return w.readCells(ctx)
}

// pagesOf returns, in order, the pages that matter of an event, or of a pattern's sheets.
func (w *walking) pagesOf(s store.Source) []bitpage.Page {
	pages := slices.DeleteFunc(w.found.Pages(s.Event, s.Buckets), func(page bitpage.Page) bool {
		return (ident.IsPattern(s.Event) && !w.found.SheetPages[page]) || (w.only != nil && w.only[page] == nil)
	})
	slices.SortFunc(pages, bitpage.Page.Compare)
	return slices.Compact(pages)
}

func (w *walking) visitEntries(c *cell) error {
	cache := w.reader.cache
	if c.memo != nil {
		cache.adopt(c.memo, c.entries)
		cache.fill(nil, c.memo, content{}, w.lanes[c.page.Lane].heads...)
	}
	everybody := roaring.New()
	everybody.AddRange(0, bitpage.Bits)
	shown, err := w.mask(c.page, bitpage.Parts{everybody})
	if err != nil {
		return err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for event, users := range c.entries {
		if shown[0] != everybody {
			users = users.Among(shown[0])
		}
		if err := w.visitEntry(c.page, c.source, event, users); err != nil {
			return err
		}
	}
	return nil
}

// adopt gives a memo by event what was read, together with what the journal has brought meanwhile.
func (c *cache) adopt(it *item, read entries) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for event, users := range it.entries {
		read.add(event, users)
	}
	it.entries, it.memo.value, it.entryBytes = read, read, 0
	for event, users := range read {
		it.entryBytes += int64(entryBytes + len(event) + len(users))
	}
}
