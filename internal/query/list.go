package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Listing is one page of a list of users.
type Listing struct {
	IDs        []string
	Count      int
	NextCursor string
	Coverage
}

// List returns the first page of a segment's users. It reads all of them, for the count.
func (e *Engine) List(ctx context.Context, segment Segment, limit int) (Listing, error) {
	return Run(ctx, e, func(m Attempt) (Listing, error) {
		f, err := m.formula(segment)
		if err != nil {
			return Listing{}, err
		}
		r, err := e.read(ctx, m, f.sources, Scope{bytes: f.listingBytes(limit)})
		if err != nil {
			return Listing{}, err
		}
		at := pin(f)
		if horizons := r.dictionary.LatestVersions(); horizons != (store.LatestVersions{}) {
			at.Horizons = &horizons
		}
		return (&lister{Reading: r, formula: f, at: at, limit: limit, counting: true}).list(ctx)
	})
}

// Continue returns the page that a cursor points at. It reads only as far as that page reaches.
func (e *Engine) Continue(ctx context.Context, text string, limit int) (Listing, error) {
	at, err := parseCursor(text)
	if err != nil {
		return Listing{}, err
	}
	listing, err := Run(ctx, e, func(m Attempt) (Listing, error) {
		f, err := m.resume(at)
		if err != nil {
			return Listing{}, err
		}
		r, err := e.read(ctx, m, f.sources, Scope{pinned: []store.Dictionary{at.horizons().Dictionary()}, bytes: f.listingBytes(limit)})
		if err != nil {
			return Listing{}, err
		}
		listing, err := (&lister{Reading: r, formula: f, at: at, limit: limit}).list(ctx)
		if err == nil { // a bucket may have expired while it was being read
			_, err = Attempt{Calendar: m.Calendar, now: e.now()}.resume(at)
		}
		return listing, err
	})
	if redisrun.CauseOf(err) == redisrun.Stale {
		return Listing{}, fault.New(fault.ErrBadWindow, "Redis has lost part of the dictionary since the first page: start again without a cursor")
	}
	return listing, err
}

// lister fills one page of a listing.
type lister struct {
	*Reading
	formula
	at       listCursor
	limit    int
	counting bool

	ids  []string
	next *listPosition // set once a user is found who no longer fits
}

func (l *lister) list(ctx context.Context) (Listing, error) {
	pages := l.pages(l.sources)
	if l.at.Next.Late == "" {
		if err := l.listPlaced(ctx, pages); err != nil {
			return Listing{}, err
		}
	}
	if l.next == nil || l.counting {
		if err := l.listLate(ctx, pages); err != nil {
			return Listing{}, err
		}
	}
	coverage, err := l.coverage(ctx, l.span(), nil)
	listing := Listing{IDs: l.ids, Count: l.at.Count, Coverage: coverage}
	if l.next != nil {
		l.at.Next = *l.next
		listing.NextCursor = l.at.String()
	}
	return listing, err
}

// take reports whether there is room for more.
func (l *lister) take(id string, at listPosition) bool {
	if l.next == nil && len(l.ids) == l.limit {
		l.next = &at
	} else if l.next == nil {
		l.ids = append(l.ids, id)
	}
	return l.next == nil
}

func (l *lister) count(users *roaring.Bitmap) {
	if l.counting {
		l.at.Count += int(users.GetCardinality())
	}
}

// listPlaced lists the users whose place was known on the first page.
func (l *lister) listPlaced(ctx context.Context, pages []bitpage.Page) error {
	start, directory := l.at.Next, l.directory()
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool { return page == unassignedPage || page.Compare(start.page()) < 0 })
	visit := func(page bitpage.Page, users *roaring.Bitmap) error {
		if page.Lane.HoldsNames() {
			users, _ = l.at.horizons().Split(page, users)
		}
		if l.count(users); l.next != nil {
			return nil
		}
		var from uint32
		if page == start.page() {
			from = start.Offset
		}
		for member, err := range directory.members(ctx, page, users, from, min(l.limit-len(l.ids)+1, membersPerTrip)) {
			if err != nil || !l.take(member.id, listPosition{Lane: page.Lane, Number: page.Number, Offset: member.offset}) {
				return err
			}
		}
		return nil
	}
	if l.counting {
		return l.walkFormula(ctx, l.formula, pages, visit)
	}
	// Doubling reads at most twice what is needed, in few round trips.
	for some := 1; len(pages) > 0 && l.next == nil; some *= 2 {
		some = min(some, len(pages))
		if err := l.walkFormula(ctx, l.formula, pages[:some], visit); err != nil {
			return err
		}
		pages = pages[some:]
	}
	return nil
}

// listLate lists the names that had no ordinal on the first page.
func (l *lister) listLate(ctx context.Context, pages []bitpage.Page) error {
	pinned, current, directory := l.at.horizons(), l.dictionary.LatestVersions(), l.directory()
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool {
		return page != unassignedPage && !current.GrewIn(page, pinned)
	})
	var names []string
	err := l.walkFormula(ctx, l.formula, pages, func(page bitpage.Page, users *roaring.Bitmap) error {
		if page != unassignedPage {
			if _, users = pinned.Split(page, users); users == nil {
				return nil
			}
		}
		l.count(users)
		for member, err := range directory.members(ctx, page, users, 0, membersPerTrip) {
			if err != nil {
				return err
			}
			if member.id >= l.at.Next.Late {
				names = append(names, member.id)
			}
		}
		return nil
	})
	slices.Sort(names)
	for _, name := range names {
		if !l.take(name, listPosition{Late: name}) {
			break
		}
	}
	return err
}
