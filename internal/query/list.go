package query

import (
	"context"
	"slices"
	"time"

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
	AsOf       time.Time
	Coverage
}

// List returns the first page of a segment's users who pass a filter, as of at most maxAge ago.
// It reads all of them, for the count.
func (e *Engine) List(ctx context.Context, segment Segment, filter Filter, limit int, maxAge time.Duration) (Listing, error) {
	return RunWithin(ctx, e, filter, maxAge, func(attempt *Attempt) (Listing, error) {
		f, err := attempt.resolveSegment(segment)
		if err != nil {
			return Listing{}, err
		}
		r, err := attempt.Read(ctx, f.sources, Scope{Bytes: f.listingBytes(limit)})
		if err != nil {
			return Listing{}, err
		}
		return newLister(r, f, limit).firstPage(ctx)
	})
}

// Continue returns the page that a cursor points at. It reads only as far as that page reaches.
func (e *Engine) Continue(ctx context.Context, text string, limit int) (Listing, error) {
	cursor, err := parseCursor(text)
	if err != nil {
		return Listing{}, err
	}
	listing, err := Run(ctx, e, cursor.filter(), func(attempt *Attempt) (Listing, error) {
		return attempt.listFrom(ctx, cursor, limit)
	})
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
	listing, err := newLister(r, f, limit).laterPage(ctx, cursor)
	if err != nil {
		return Listing{}, err
	}
	// A bucket may have expired while it was being read.
	afterwards := &Attempt{Calendar: a.Calendar, Now: a.engine.now()}
	_, err = afterwards.resume(cursor)
	return listing, err
}

// lister fills one page of a listing, in the order that listCursor describes.
// It finds the users' places first, so that all their names can be fetched together.
type lister struct {
	reading *Reading
	formula formula
	limit   int

	// bits has the users who have been found. One more than the limit shows that there is a next page.
	bits []bitpage.Bit
	// fewBits and iterator save a short list its allocations.
	fewBits  [24]bitpage.Bit
	iterator roaring.IntIterator
}

func newLister(r *Reading, f formula, limit int) *lister {
	l := &lister{reading: r, formula: f, limit: limit}
	l.bits = l.fewBits[:0]
	return l
}

func (l *lister) isFull() bool { return len(l.bits) > l.limit }

// add takes a page's users from an offset on, while there is room.
func (l *lister) add(page bitpage.Page, users *roaring.Bitmap, from uint32) {
	if l.isFull() || users.IsEmpty() {
		return
	}
	if needed := len(l.bits) + int(users.GetCardinality()); needed > cap(l.bits) {
		// The other lanes of names have about as many users.
		l.bits = slices.Grow(l.bits, min(needed*bitpage.Partitions*9/8, l.limit+1)-len(l.bits))
	}
	l.iterator.Initialize(users)
	if from > 0 {
		l.iterator.AdvanceIfNeeded(from)
	}
	for !l.isFull() && l.iterator.HasNext() {
		l.bits = append(l.bits, bitpage.Bit{Page: page, Offset: l.iterator.Next()})
	}
}

// ids returns those of the users who fit the page and have not been erased meanwhile.
func (l *lister) ids(ctx context.Context) ([]string, error) {
	bits := l.bits[:min(len(l.bits), l.limit)]
	if len(bits) == 0 {
		return nil, nil
	}
	ids := make([]string, len(bits))
	directory := l.reading.directory()
	if err := directory.ids(ctx, bits, ids); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" }), nil
}

// next returns the position of the first user who does not fit. The lister must be full.
func (l *lister) next() listPosition {
	bit := l.bits[l.limit]
	if bit.Page == unassignedPage {
		return listPosition{Late: l.reading.unassigned[bit.Offset]}
	}
	return listPosition{Lane: bit.Page.Lane, Number: bit.Page.Number, Offset: bit.Offset}
}

// firstPage counts all the users too. Its late names are those of unassignedPage, which comes last and is sorted.
func (l *lister) firstPage(ctx context.Context) (listing Listing, err error) {
	count, err := l.addAndCount(ctx)
	if err != nil {
		return Listing{}, err
	}
	l.formula = l.formula.withEnds(l.reading)
	listing = Listing{Count: count, AsOf: l.reading.attempt.AsOf()}
	listing.IDs, err = l.ids(ctx)
	if err != nil {
		return Listing{}, err
	}
	if l.isFull() {
		listing.NextCursor = firstCursor(l.reading, l.formula, count, l.next()).String()
	}
	listing.Coverage, err = l.reading.Coverage(ctx, l.formula.span())
	return listing, err
}

// addAndCount takes the first users, and returns how many there are in all.
func (l *lister) addAndCount(ctx context.Context) (int, error) {
	count := 0
	f := &l.formula
	pages := l.reading.Pages(f.sources)
	if len(f.sources) > 1 || len(f.minSteps) > 0 {
		err := f.walk(ctx, l.reading, pages, func(page bitpage.Page, users *roaring.Bitmap) error {
			count += int(users.GetCardinality())
			l.add(page, users, 0)
			return nil
		})
		return count, err
	}
	if users, found := l.reading.fewUsers(f.sources, pages); found {
		l.bits = users
		return len(users), nil
	}
	// A single term's parts need joining only in the pages that are listed.
	err := l.reading.WalkPages(ctx, f.sources, pages, func(page bitpage.Page, _ int, parts bitpage.Parts) error {
		if l.isFull() {
			count += bitpage.UnionSize(parts)
		} else if len(parts) > 0 {
			users := bitpage.Union(parts)
			count += int(users.GetCardinality())
			l.add(page, users, 0)
		}
		return nil
	})
	return count, err
}

// laterPage returns the page that a cursor points at.
func (l *lister) laterPage(ctx context.Context, cursor listCursor) (Listing, error) {
	pages := l.reading.Pages(l.formula.sources)
	if cursor.Next.Late == "" {
		if err := l.addPlaced(ctx, pages, cursor); err != nil {
			return Listing{}, err
		}
	}
	ids, err := l.ids(ctx)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{IDs: ids, Count: cursor.Count, AsOf: l.reading.attempt.AsOf()}
	if l.isFull() {
		cursor.Next = l.next()
		listing.NextCursor = cursor.String()
	} else {
		late, err := l.lateNames(ctx, pages, cursor)
		if err != nil {
			return Listing{}, err
		}
		room := min(l.limit-len(ids), len(late))
		listing.IDs = append(listing.IDs, late[:room]...)
		if room < len(late) {
			cursor.Next = listPosition{Late: late[room]}
			listing.NextCursor = cursor.String()
		}
	}
	listing.Coverage, err = l.reading.Coverage(ctx, l.formula.span())
	return listing, err
}

// addPlaced takes the users from the cursor on whose place was known on the first page.
func (l *lister) addPlaced(ctx context.Context, pages []bitpage.Page, cursor listCursor) error {
	start := cursor.Next
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool {
		return page == unassignedPage || page.Compare(start.page()) < 0
	})
	visit := func(page bitpage.Page, users *roaring.Bitmap) error {
		if page.Lane.HoldsNames() {
			users, _ = cursor.versions().Split(page, users)
		}
		var from uint32
		if page == start.page() {
			from = start.Offset
		}
		l.add(page, users, from)
		return nil
	}
	// Doubling reads at most twice what is needed, in few round trips.
	for atOnce := 1; len(pages) > 0 && !l.isFull(); atOnce *= 2 {
		atOnce = min(atOnce, len(pages))
		if err := l.formula.walk(ctx, l.reading, pages[:atOnce], visit); err != nil {
			return err
		}
		pages = pages[atOnce:]
	}
	return nil
}

// lateNames returns, sorted and from the cursor on, the names that had no ordinal on the first page.
func (l *lister) lateNames(ctx context.Context, pages []bitpage.Page, cursor listCursor) (names []string, _ error) {
	pinned := cursor.versions()
	current := l.reading.dictionary.LatestVersions()
	pages = slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool {
		return page != unassignedPage && !current.GrewIn(page, pinned)
	})
	late := bitpage.Pages{}
	err := l.formula.walk(ctx, l.reading, pages, func(page bitpage.Page, users *roaring.Bitmap) error {
		if page != unassignedPage {
			_, users = pinned.Split(page, users)
		}
		if users != nil {
			late[page] = users
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	directory := l.reading.directory()
	for user, err := range directory.users(ctx, late, idsAtOnce) {
		if err != nil {
			return nil, err
		}
		if user.id >= cursor.Next.Late {
			names = append(names, user.id)
		}
	}
	slices.Sort(names)
	return names, nil
}
