package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store/read"
)

// This file fills the retention tables that need every step of a page at once.
//
// The cache keeps each page's latest table. A table is a sum over users, so the next query takes out those who have
// come since as they were, and puts them in as they are. For that it looks them up in the closed steps, or in a
// compressed copy of those if their pages do not stay in the cache.
//
// Those who have joined or left a filter's groups are taken out and put in likewise. So the pages are
// read and kept unmasked, and the mask is applied to whoever is about to be tallied.

// pageCohorts is one page's part of a retention table, as some query found it. It never changes.
type pageCohorts struct {
	cohorts []CohortCounts
	open    sourcePages
	mask    *Mask
	// closedMarks shows whether a later query has read the same closed steps.
	// A back-fill can reach the cache's pages before it reaches the cached result.
	closedMarks int
}

// sourcePages is one page of each of some sources.
type sourcePages []*bitpage.Compressed

func pagesOf(users []*roaring.Bitmap, keep func(*roaring.Bitmap) *bitpage.Compressed) sourcePages {
	pages := make(sourcePages, len(users))
	for i := range users {
		pages[i] = keep(users[i])
	}
	return pages
}

func (s sourcePages) bitmaps() []*roaring.Bitmap {
	users := make([]*roaring.Bitmap, len(s))
	for i, page := range s {
		users[i] = page.Bitmap()
	}
	return users
}

func (s sourcePages) among(few *roaring.Bitmap) []*roaring.Bitmap {
	users := make([]*roaring.Bitmap, len(s))
	for i, page := range s {
		users[i] = page.Among(few)
	}
	return users
}

func (s sourcePages) marks() (marks int) {
	for _, page := range s {
		marks += page.Len()
	}
	return marks
}

func (s sourcePages) heapBytes() (bytes int) {
	for _, page := range s {
		bytes += page.HeapBytes()
	}
	return bytes
}

func (t *cohortTable) byPageBytes() int64 {
	const tablesAtOnce, formsOfAPage = 3, 2 // as read, and masked or compressed
	bytes := stepsByUserBytes + formsOfAPage*len(t.sequence.sources)*PageBytes + tablesAtOnce*t.cellsBytes()
	return int64(bytes) + tallyBytes(len(t.cohorts))
}

func (t *cohortTable) cellsBytes() int { return 4 * len(t.cohorts) * len(t.cohorts) }

// pageFiller is one query's work on such a table.
type pageFiller struct {
	reading *Reading
	table   *cohortTable
	tables  read.Results[*pageCohorts]
	copies  read.Results[sourcePages] // of the closed sources
	scratch userTally
}

func (t *cohortTable) fillByPage(ctx context.Context, r *Reading) (err error) {
	sequence, pages := t.sequence, r.Pages(t.sequence.sources)
	f := pageFiller{reading: r, table: t}
	spans := sequence.closedSpans()
	f.tables, err = read.OpenResults[*pageCohorts](ctx, r.stored, r.resultName(sequence.name), spans, pages, r.pendingIn(spans))
	if err != nil {
		return err
	}
	defer f.tables.Close()
	f.copies, err = read.OpenCopies[sourcePages](ctx, r.stored, sequence.name, spans, pages, r.pendingIn(spans))
	if err != nil {
		return err
	}
	defer f.copies.Close()

	cached, others := f.tables.Split(pages)
	if t.isRunning { // so the closed sources will most likely be needed
		var uncopied []bitpage.Page
		cached, uncopied = f.copies.Split(cached)
		others = append(others, uncopied...)
	}
	addCached := func(page bitpage.Page, open []*roaring.Bitmap) error {
		if !f.addCached(page, open) {
			others = append(others, page)
		}
		return nil
	}
	open := sequence.sources[sequence.closed:]
	if err := r.walkUnmasked(ctx, open, cached, nil, wholePages(len(open), addCached)); err != nil {
		return err
	}
	slices.SortFunc(others, bitpage.Page.Compare)
	addRead := func(page bitpage.Page, users []*roaring.Bitmap) error {
		f.addRead(page, users[:sequence.closed], users[sequence.closed:], len(pages))
		return nil
	}
	return r.walkUnmasked(ctx, sequence.sources, others, nil, wholePages(len(sequence.sources), addRead))
}

// addCached adds a page whose table is cached, and reports whether that was possible without reading its closed sources.
func (f *pageFiller) addCached(page bitpage.Page, open []*roaring.Bitmap) bool {
	earlier, _ := f.tables.Get(page)
	change := earlier.changeTo(open, f.reading.Mask(page))
	if change.users.IsEmpty() {
		addCohorts(f.table.cohorts, earlier.cohorts, 1)
		return true
	}
	closed, found := f.copies.Get(page)
	if found {
		f.add(page, f.revised(earlier, change, closed, open))
	}
	return found
}

// addRead adds a page whose sources have all been read. It is one of so many.
func (f *pageFiller) addRead(page bitpage.Page, closed, open []*roaring.Bitmap, pages int) {
	closedPages := pagesOf(closed, bitpage.Uncompressed)
	closedBytes := closedPages.heapBytes()
	earlier, isAskedAgain := f.tables.Get(page)
	var current *pageCohorts
	if isAskedAgain {
		current = f.revised(earlier, earlier.changeTo(open, f.reading.Mask(page)), closedPages, open)
	} else {
		current = f.counted(closedPages, open, f.reading.Mask(page))
	}
	if f.bytesOf(current) >= closedBytes { // the pages themselves take less room
		addCohorts(f.table.cohorts, current.cohorts, 1)
		return
	}
	f.add(page, current)

	// A copy takes longer to make than its pages to fetch. So it waits until they
	// have been fetched again, unless they are so many that they surely would be.
	isTooLarge := f.table.isRunning && int64(closedBytes)*int64(pages) > f.copies.Room()
	if (isTooLarge || isAskedAgain) && f.copies.HasFetched(page) && f.copies.Awaits(page) {
		compressed := pagesOf(closed, bitpage.Compress)
		f.copies.Put(page, compressed, compressed.heapBytes())
	}
}

func (f *pageFiller) add(page bitpage.Page, current *pageCohorts) {
	f.tables.Put(page, current, f.bytesOf(current))
	addCohorts(f.table.cohorts, current.cohorts, 1)
}

func (f *pageFiller) bytesOf(table *pageCohorts) int {
	bytes := f.table.cellsBytes() + table.open.heapBytes()
	if table.mask != nil {
		bytes += HeapBytes(table.mask.users())
	}
	return bytes
}

// openChange is the users who differ between the open sources and the mask as they are, and as a table had them.
type openChange struct {
	users  *roaring.Bitmap
	before []*roaring.Bitmap
	mask   *Mask // as it is
}

func (p *pageCohorts) changeTo(open []*roaring.Bitmap, mask *Mask) openChange {
	change := openChange{users: roaring.New(), before: p.open.bitmaps(), mask: mask}
	mask.addChangesTo(change.users, p.mask)
	for i, users := range open {
		change.users.Or(roaring.Xor(users, change.before[i]))
	}
	return change
}

// counted works out a page's table from nothing.
func (f *pageFiller) counted(closed sourcePages, open []*roaring.Bitmap, mask *Mask) *pageCohorts {
	cohorts := f.tally(closed.bitmaps(), open, mask)
	return &pageCohorts{
		cohorts: cohorts, open: pagesOf(open, bitpage.CompressIfSparse), mask: mask.kept(), closedMarks: closed.marks(),
	}
}

// tally returns the table of those of some users who pass a mask.
func (f *pageFiller) tally(closed, open []*roaring.Bitmap, mask *Mask) []CohortCounts {
	return f.table.cohortsOf(mask.applyToEach(slices.Concat(closed, open)), &f.scratch)
}

// revised works out a page's table from an earlier one, if few users differ.
func (f *pageFiller) revised(earlier *pageCohorts, change openChange, closed sourcePages, open []*roaring.Bitmap) *pageCohorts {
	marks := closed.marks()
	areFew := 8*int(change.users.GetCardinality())*len(closed) < marks
	if marks != earlier.closedMarks || !areFew {
		return f.counted(closed, open, change.mask)
	}
	if change.users.IsEmpty() {
		return earlier
	}
	past := closed.among(change.users)
	cohorts := emptyCohorts(len(earlier.cohorts))
	addCohorts(cohorts, earlier.cohorts, 1)
	addCohorts(cohorts, f.tally(past, within(change.users, change.before), earlier.mask), -1)
	addCohorts(cohorts, f.tally(past, within(change.users, open), change.mask), 1)
	return &pageCohorts{
		cohorts: cohorts, open: pagesOf(open, bitpage.CompressIfSparse), mask: change.mask.kept(), closedMarks: marks,
	}
}
