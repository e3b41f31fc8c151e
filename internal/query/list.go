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

// Listing is one page of a list of users. Package aggregator describes the fields.
type Listing struct {
	IDs        []string
	Count      int
	NextCursor string
	Coverage
}

// List returns the first page of a segment's users. It reads all of them, for the count.
func (e *Engine) List(ctx context.Context, segment Segment, limit int) (Listing, error) {
	return Run(ctx, e, func(attempt *Attempt) (Listing, error) {
		f, err := attempt.resolveSegment(segment)
		if err != nil {
			return Listing{}, err
		}
		r, err := attempt.Read(ctx, f.sources, Scope{Bytes: f.listingBytes(limit)})
		if err != nil {
			return Listing{}, err
		}
		cursor := firstCursor(f, r.dictionary.LatestVersions())
		l := &lister{reading: r, formula: f, cursor: cursor, limit: limit, isFirst: true}
		return l.list(ctx)
	})
}

// Continue returns the page that a cursor points at. It reads only as far as that page reaches.
func (e *Engine) Continue(ctx context.Context, text string, limit int) (Listing, error) {
	cursor, err := parseCursor(text)
	if err != nil {
		return Listing{}, err
	}
	listing, err := Run(ctx, e, func(attempt *Attempt) (Listing, error) { return attempt.listFrom(ctx, cursor, limit) })
	if redisrun.IsStale(err) {
		return Listing{}, fault.New(fault.ErrBadWindow,
			"Redis has lost part of the dictionary since the first page: start again without a cursor")
	}
	return listing, err
}

func (a *Attempt) listFrom(ctx context.Context, cursor listCursor, limit int) (Listing, error) {
	f, err := a.resume(cursor)
	if err != nil {
		return Listing{}, err
	}
	scope := Scope{Bytes: f.listingBytes(limit), pinned: []store.Dictionary{cursor.versions().Dictionary()}}
	r, err := a.Read(ctx, f.sources, scope)
	if err != nil {
		return Listing{}, err
	}
	l := &lister{reading: r, formula: f, cursor: cursor, limit: limit}
	listing, err := l.list(ctx)
	if err != nil {
		return Listing{}, err
	}
	// A bucket may have expired while it was being read.
	afterwards := &Attempt{Calendar: a.Calendar, Now: a.engine.now()}
	_, err = afterwards.resume(cursor)
	return listing, err
}

// lister fills one page of a listing, in the order that listCursor describes.
type lister struct {
	reading *Reading
	formula formula
	cursor  listCursor
	limit   int
	// isFirst is set for the first page, which counts all the users into the cursor.
	isFirst bool

	ids  []string
	next *listPosition // set once a user is found who does not fit
}

func (l *lister) list(ctx context.Context) (Listing, error) {
	pages := l.reading.Pages(l.formula.sources)
	if l.cursor.Next.Late == "" {
		if err := l.listPlaced(ctx, pages); err != nil {
			return Listing{}, err
		}
	}
	if l.next == nil || l.isFirst {
		if err := l.listLate(ctx, pages); err != nil {
			return Listing{}, err
		}
	}
	coverage, err := l.reading.Coverage(ctx, l.formula.span())
	listing := Listing{IDs: l.ids, Count: l.cursor.Count, Coverage: coverage}
	if l.next != nil {
		l.cursor.Next = *l.next
		listing.NextCursor = l.cursor.String()
	}
	return listing, err
}

// take lists a user if there is room, and reports whether there was. The first who does not fit starts the next page.
func (l *lister) take(id string, at listPosition) bool {
	if l.next != nil {
		return false
	}
	if len(l.ids) == l.limit {
		l.next = new(at)
		return false
	}
	l.ids = append(l.ids, id)
	return true
}

func (l *lister) count(users *roaring.Bitmap) {
	if l.isFirst {
		l.cursor.Count += int(users.GetCardinality())
	}
}

// listPlaced lists the users whose place was known on the first page.
func (l *lister) listPlaced(ctx context.Context, pages []bitpage.Page) error {
	start := l.cursor.Next
	directory := l.reading.directory()
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool {
		return page == unassignedPage || page.Compare(start.page()) < 0
	})
	visit := func(page bitpage.Page, users *roaring.Bitmap) error {
		if page.Lane.HoldsNames() {
			users, _ = l.cursor.versions().Split(page, users)
		}
		l.count(users)
		if l.next != nil {
			return nil
		}
		var from uint32
		if page == start.page() {
			from = start.Offset
		}
		needed := l.limit - len(l.ids) + 1 // one more shows that there is a next page
		for user, err := range directory.users(ctx, page, users, from, min(needed, namesPerTrip)) {
			if err != nil {
				return err
			}
			if !l.take(user.id, listPosition{Lane: page.Lane, Number: page.Number, Offset: user.offset}) {
				break
			}
		}
		return nil
	}
	if l.isFirst {
		return l.formula.walk(ctx, l.reading, pages, visit)
	}
	// Doubling reads at most twice what is needed, in few round trips.
	for atOnce := 1; len(pages) > 0 && l.next == nil; atOnce *= 2 {
		atOnce = min(atOnce, len(pages))
		if err := l.formula.walk(ctx, l.reading, pages[:atOnce], visit); err != nil {
			return err
		}
		pages = pages[atOnce:]
	}
	return nil
}

// listLate lists the names that had no ordinal on the first page.
func (l *lister) listLate(ctx context.Context, pages []bitpage.Page) error {
	pinned := l.cursor.versions()
	current := l.reading.dictionary.LatestVersions()
	directory := l.reading.directory()
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool {
		return page != unassignedPage && !current.GrewIn(page, pinned)
	})
	var names []string
	err := l.formula.walk(ctx, l.reading, pages, func(page bitpage.Page, users *roaring.Bitmap) error {
		if page != unassignedPage {
			_, users = pinned.Split(page, users)
		}
		if users == nil {
			return nil
		}
		l.count(users)
		for user, err := range directory.users(ctx, page, users, 0, namesPerTrip) {
			if err != nil {
				return err
			}
			if user.id >= l.cursor.Next.Late {
				names = append(names, user.id)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if !l.take(name, listPosition{Late: name}) {
			break
		}
	}
	return nil
}
