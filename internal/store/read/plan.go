package read

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// cell is one source's users in one page.
type cell struct {
	page   bitpage.Page
	source int
	unread int           // of its pages in Redis
	users  bitpage.Parts // so far
	memo   *item         // to fill with them, or nil
	// entries is a pattern's users in sheets so far. Those of a memo may only be read under the cache's lock.
	entries entries
}

// Order is the order in which a read visits pages and sources.
type Order int

const (
	// PageByPage goes through the plan's Pages, and visits every source of one before the next.
	PageByPage Order = iota
	// SourceBySource goes through the sources, and visits each one's own pages in ascending order.
	// A visit that ends the read with an error then knows which sources are whole.
	SourceBySource
)

// Plan says what to read, and what to do with it.
type Plan struct {
	Sources []store.Source
	Order   Order
	// Pages is for PageByPage alone.
	Pages []bitpage.Page
	// Only, unless it is nil, is the users who matter. What is visited is then exact for those alone.
	Only bitpage.Pages
	// SkipCache adds nothing to the cache, which suits a long history that is read once.
	SkipCache bool

	// Visit is given a source's users in a page. The source is an index into Sources. Visit must not read itself.
	Visit func(page bitpage.Page, source int, users bitpage.Parts) error
	// VisitEvent, if it is set, takes the place of Visit for patterns, and is given each event's users apart.
	// It runs under the cache's lock, so it must be quick.
	//
	// Only a pattern's sheets are then read. They hold all its users, apart from those in the keys of its
	// [View.Owners]. An owner that is a source of the same plan has only those keys read.
	VisitEvent func(page bitpage.Page, source int, event string, users bitpage.Offsets) error
}

// walking is one call of Read.
type walking struct {
	*View
	sources    []store.Source
	only       bitpage.Pages
	visit      func(bitpage.Page, int, bitpage.Parts) error
	visitEntry func(page bitpage.Page, source int, event string, users bitpage.Offsets) error
	once       bool

	cells []cell
	refs  []store.Ref // of the cells
}

// Read visits the users that a plan asks for, and fails if any cannot be read.
// It holds one round trip's worth of Redis's pages at a time, however many a source has.
func (v *View) Read(ctx context.Context, plan Plan) error {
	w := &walking{View: v, sources: plan.Sources, only: plan.Only, visit: plan.Visit, visitEntry: plan.VisitEvent, once: plan.SkipCache}
	defer func() {
		for _, c := range w.cells {
			w.reader.cache.abandon(c.memo)
		}
	}()
	if plan.Order == SourceBySource {
		return w.readSourceBySource(ctx)
	}
	return w.readPageByPage(ctx, plan.Pages)
}

func (w *walking) readPageByPage(ctx context.Context, pages []bitpage.Page) error {
	if err := w.catchUp(ctx, w.lanesWith(w.sources, pages)); err != nil {
		return err
	}
	w.cells = make([]cell, 0, min(len(pages)*len(w.sources), 64))
	for _, page := range pages {
		for source := range w.sources {
			if err := w.add(ctx, page, source); err != nil {
				return err
			}
		}
	}
	return w.readCells(ctx)
}

// add plans a cell, and reads those that are planned once they fill a round trip. A cell
// that needs nothing from Redis is visited at once, so that a large memo is not held for long.
func (w *walking) add(ctx context.Context, page bitpage.Page, source int) error {
	if w.plan(page, source); len(w.refs)+len(w.opened) == 0 || max(len(w.refs), len(w.cells)/4) >= store.PagesPerTrip {
		return w.readCells(ctx)
	}
	return nil
}

func (w *walking) isByEvent(source int) bool {
	return w.visitEntry != nil && ident.IsPattern(w.sources[source].Event)
}

func (v *View) lanesWith(sources []store.Source, pages []bitpage.Page) (lanes bitpage.LaneSet) {
	for _, page := range pages {
		if slices.ContainsFunc(sources, func(s store.Source) bool { return v.found.Has(s, page) }) {
			lanes |= page.Lane.Set()
		}
	}
	return lanes
}

// plan adds a cell, with its users if there is a memo of them.
func (w *walking) plan(page bitpage.Page, source int) {
	c, s := cell{page: page, source: source}, w.sources[source]
	// A page of one bucket is in the cache as it is, and would be there twice for each step of a series.
	isPattern, byEvent := ident.IsPattern(s.Event), w.isByEvent(source)
	isWorthAMemo := !w.once && (isPattern || len(s.Buckets) > 1 || (len(w.sources) == 1 && w.only == nil))
	var known *memo
	if w.found.Has(s, page) && isWorthAMemo {
		what := ""
		if byEvent {
			what = "by event"
		}
		c.users, known, c.memo = w.reader.cache.openMemo(what, memo{page: page, sources: w.sources[source : source+1], byEvent: byEvent}, w.now)
	}
	if before := len(w.refs); known != nil {
		c.entries, _ = known.value.(entries)
	} else {
		switch {
		case byEvent:
			w.refs = w.found.AppendSharedRefs(w.refs, s, page)
		case w.visitEntry != nil && !slices.Contains(w.events, s.Event): // its pattern brings what is in sheets
			w.refs = store.AppendRefs(w.refs, store.Ref{Event: s.Event, Page: page}, w.found.Registry[s.Event][page].Among(s.Buckets))
		default:
			w.refs = w.found.AppendRefs(w.refs, s, page)
		}
		if c.unread = len(w.refs) - before; isPattern && w.found.Has(s, page) {
			c.entries = w.reader.cache.unfoldedOf(s, page)
		}
		if c.memo != nil && slices.ContainsFunc(w.refs[before:], w.isLookedInto) {
			w.reader.cache.abandon(c.memo)
			c.memo = nil
		}
	}
	if w.cells = append(w.cells, c); c.memo != nil {
		w.opened = append(w.opened, c.memo)
	}
}

// isLookedInto reports whether Redis is asked for the few users that matter
// instead of the page. Recent pages are worth having for several, since the
// journal keeps them current for the next query.
func (w *walking) isLookedInto(ref store.Ref) bool {
	const several, most = 8, 32
	if w.only[ref.Page] == nil {
		return false
	}
	users := w.only[ref.Page].GetCardinality()
	isRecent := w.now.Unix()-ref.Bucket.End < 2*60*60
	return users < several || (users <= most && !isRecent)
}

// readCells visits the cells that are planned.
func (w *walking) readCells(ctx context.Context) error {
	refs := pageReading{walking: w, refs: w.refs, sizes: make([]pageSize, len(w.refs))}
	err := w.checkRegistry(ctx)
	if err == nil {
		err = w.take(nil)
	}
	for err == nil && len(refs.refs) > 0 {
		err = refs.readTrip(ctx)
	}
	w.refs = w.refs[:0]
	return err
}

// take adds the users of the next pages to their cells, and visits those that are whole.
func (w *walking) take(pages []step) error {
	for ; len(w.cells) > 0; w.cells = w.cells[1:] {
		c := &w.cells[0]
		for ; c.unread > 0 && len(pages) > 0; c.unread-- {
			if c.entries != nil {
				c.entries.addSheet(pages[0].sheet, w.sources[c.source].Event)
			}
			c.users, pages = append(c.users, pages[0].users...), pages[1:]
		}
		if !w.isByEvent(c.source) && len(c.entries) > 0 {
			c.users = append(c.users, c.entries.union())
			clear(c.entries)
		}
		if c.unread > 0 {
			if len(c.users) > 1 {
				c.users = bitpage.Parts{bitpage.Union(c.users)}
			}
			return nil
		}
		finish := w.visitUsers
		if w.isByEvent(c.source) {
			finish = w.visitEntries
		}
		if err := finish(c); err != nil {
			return err
		}
		*c = cell{}
	}
	return nil
}

func (w *walking) visitUsers(c *cell) error {
	if c.memo != nil {
		c.users = w.reader.cache.fill(nil, c.memo, content{users: bitpage.Union(c.users)}, w.lanes[c.page.Lane].heads...)
	}
	users, err := w.mask(c.page, c.users)
	if err != nil {
		return err
	}
	return w.visit(c.page, c.source, users)
}

// mask keeps from the query the users who are being erased, or whom its dictionary does not know.
func (v *View) mask(page bitpage.Page, users bitpage.Parts) (bitpage.Parts, error) {
	if page.Lane >= bitpage.Lanes {
		return users, nil
	}
	lane := &v.lanes[page.Lane]
	if lane.line != 0 && !v.onLine(page.Lane) {
		return nil, redisrun.Fail(redisrun.Stale, errors.New("the journal has started over"))
	}
	for i, part := range users {
		if users[i] = v.unmasked(page, part); users[i] != part {
			lane.masked++
		}
	}
	return users, nil
}

// unmasked returns the bitmap itself if nobody has to be kept back.
func (v *View) unmasked(page bitpage.Page, users *roaring.Bitmap) *roaring.Bitmap {
	if erasing := v.lanes[page.Lane].erasing[page]; erasing != nil {
		return roaring.AndNot(users, erasing)
	}
	return v.dictionary.Mask(page, users)
}
