package query

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// unassignedPage stands for the names that have no ordinal yet. It is never stored:
// its offsets index a sorted list that belongs to one query.
var unassignedPage = bitpage.Page{Lane: bitpage.Lanes}

// Reading is one attempt's look at the buffer and at Redis. It is not safe for concurrent use.
type Reading struct {
	attempt *Attempt
	engine  *Engine
	stored  *read.Query
	// selectors are the events and patterns of the sources, without repeats.
	selectors []string
	// only holds the users who matter, or is nil for everybody.
	only bitpage.Pages
	// pending has the undelivered marks by event or pattern, and by page, oldest first.
	pending map[string]map[bitpage.Page][]pendingMinute

	dictionary store.Dictionary
	// bits has the place of each name that was asked about or is pending.
	bits map[string]bitpage.Bit
	// unassigned has the names of unassignedPage, by offset.
	unassigned []string

	// The rest is for the warnings.
	oldest oldestRead
	// expiredTier is that of any minutes or hours that are read although they had expired, and otherwise days.
	expiredTier calendar.Tier
	warnings    *store.Warnings // nil until they are first needed
	steps       *Steps          // nil unless ReadSteps made the reading
	// pendingSpans has, with steps, the span of each event's undelivered marks.
	pendingSpans map[string]calendar.Span
}

// pendingMinute is the undelivered marks of one minute in one page.
type pendingMinute struct {
	minute  int64
	offsets *roaring.Bitmap
}

// Scope says what a reading is for. The zero value is all users, and no more memory than a walk needs.
type Scope struct {
	// IDs, unless it is nil, has the only users who matter. They must be valid. See [OnlyIDs].
	IDs []string
	// Bytes is the memory that the question holds beyond what a walk needs. Queries wait until there is room.
	Bytes int64

	// keepsPages says that the question holds every page of its sources.
	keepsPages bool
	// pinned has earlier dictionaries. The reading fails as stale unless their ordinals still mean the same.
	pinned []store.Dictionary
	steps  *Steps
}

// OnlyIDs returns the scope of some users. It takes nil for nobody, not for everybody.
func OnlyIDs(ids []string) Scope {
	if ids == nil {
		ids = []string{}
	}
	return Scope{IDs: ids}
}

// lanes returns those that can have users who matter.
func (s Scope) lanes() bitpage.LaneSet {
	if s.IDs == nil {
		return bitpage.AllLanes
	}
	var lanes bitpage.LaneSet
	for _, id := range s.IDs {
		lanes |= bitpage.LaneOf(id).Set()
	}
	return lanes
}

// Read begins to read some sources. Its walks may go through those, or through parts of them.
// An attempt has one reading at a time, so give it every source that the question needs.
//
// It copies the pending marks and only then looks at Redis, so that a flush between the two hides nobody.
func (a *Attempt) Read(ctx context.Context, sources []store.Source, scope Scope) (*Reading, error) {
	e := a.engine
	r := &Reading{attempt: a, engine: e, oldest: nothingRead, expiredTier: calendar.Day, steps: scope.steps}
	spans := r.noteSources(sources)
	if slices.ContainsFunc(r.selectors, selectsDefault) { // the bridge has users of that event alone
		if err := e.flusher.CatchUp(ctx); err != nil {
			return nil, err
		}
	}

	// The notice is taken first, so the copy is clear of at least the erases that it stands for.
	eraseNotice := e.flusher.EraseNotice()
	pending := e.buffer.Snapshot(spans)
	if r.steps != nil {
		r.pendingSpans = e.buffer.PendingSpans()
	}

	stored, err := e.reader.Begin(ctx, scope.lanes(), r.selectors...)
	if err != nil {
		return nil, err
	}
	r.stored = stored
	if err := a.checkCalendar(ctx); err != nil {
		return nil, err
	}
	if err := a.reserveMemory(ctx, r.neededBytes(sources, pending, scope)); err != nil {
		return nil, err
	}

	// If there has been an erase that the flusher has not yet heard of, the copy may hold its users.
	if len(pending) > 0 && stored.EraseNotice() != eraseNotice {
		erasures, err := e.store.ErasuresSince(ctx, buffer.FirstBegun(pending, pending[0].Begun))
		if err != nil {
			return nil, err
		}
		pending = erasures.Scrub(pending)
	}

	if err := r.placeNames(ctx, sources, pending, scope); err != nil {
		return nil, err
	}
	if scope.IDs != nil {
		r.only = r.PagesOf(scope.IDs)
	}
	r.placePending(pending)
	return r, nil
}

// noteSources records what the warnings need to know of the sources, and returns the span of each selector.
func (r *Reading) noteSources(sources []store.Source) map[string]calendar.Span {
	spans := map[string]calendar.Span{}
	for _, source := range sources {
		span, seen := spans[source.Event]
		if !seen {
			span = source.Span
			r.selectors = append(r.selectors, source.Event)
		}
		spans[source.Event] = joinSpans(span, source.Span)
		r.oldest = r.oldest.with(source.Cover)
		if len(source.Buckets) > 0 && r.attempt.Calendar.HasExpired(source.Buckets[0].Tier, source.Start) {
			r.expiredTier = min(r.expiredTier, source.Buckets[0].Tier)
		}
	}
	return spans
}

// joinSpans returns the span from the earlier start to the later end.
func joinSpans(a, b calendar.Span) calendar.Span {
	return calendar.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

func selectsDefault(selector string) bool { return ident.Selects(selector, ident.DefaultEvent) }

// placeNames gives a bit to each name that the query has to recognise. It
// leaves the dictionary alone if the query meets nothing but small IDs.
func (r *Reading) placeNames(ctx context.Context, sources []store.Source, pending []buffer.Entry, scope Scope) error {
	names := ident.UsersOf(scope.IDs...).Names
	needed := len(names) > 0
	if scope.IDs == nil {
		names = map[string]struct{}{}
		for _, entry := range pending {
			maps.Copy(names, entry.Users.Names)
		}
		holdsNames := func(page bitpage.Page) bool { return page.Lane.HoldsNames() }
		needed = len(names) > 0 || slices.ContainsFunc(r.Pages(sources), holdsNames)
	}
	if !needed {
		return nil
	}
	list := slices.Collect(maps.Keys(names))
	lanes := r.stored.Lanes() & scope.lanes()
	if scope.keepsPages { // a set must know of later erases in the lanes of its pending names too
		lanes |= OnlyIDs(list).lanes()
	}
	dictionary, err := r.stored.Dictionary(ctx, lanes)
	if err != nil {
		return err
	}
	isUnconfirmed := func(earlier store.Dictionary) bool { return !dictionary.Confirms(&earlier) }
	if slices.ContainsFunc(scope.pinned, isUnconfirmed) {
		if _, _, err := r.engine.store.LookUp(ctx, nil, append(scope.pinned, *dictionary)...); err != nil {
			return err
		}
	}
	bits := make([]bitpage.Bit, len(list))
	later, err := r.engine.store.Places(ctx, dictionary, list, bits)
	if err != nil {
		return err
	}
	if later != nil {
		r.stored.Use(*later)
		dictionary = later
	}
	r.dictionary = *dictionary
	r.bits = make(map[string]bitpage.Bit, len(list))
	for i, bit := range bits {
		if bit != store.NoPlace {
			r.bits[list[i]] = bit
		}
	}
	r.unassigned = placeUnassigned(list, r.bits)
	return nil
}

// placeUnassigned gives the names that have no bit one in unassignedPage, and returns them by offset.
func placeUnassigned(names []string, bits map[string]bitpage.Bit) []string {
	var unassigned []string
	for _, name := range names {
		if _, placed := bits[name]; !placed {
			unassigned = append(unassigned, name)
		}
	}
	slices.Sort(unassigned)
	for i, name := range unassigned {
		bits[name] = bitpage.Bit{Page: unassignedPage, Offset: uint32(i)}
	}
	return unassigned
}

// BitOf returns the place of a user who is among the scope's IDs.
func (r *Reading) BitOf(id string) bitpage.Bit {
	if small, ok := ident.Small(id); ok {
		return bitpage.SmallBit(small)
	}
	return r.bits[id]
}

// PagesOf returns the places of users who are among the scope's IDs.
func (r *Reading) PagesOf(ids []string) bitpage.Pages {
	users := bitpage.Pages{}
	for _, id := range ids {
		users.Add(r.BitOf(id))
	}
	return users
}

// placePending sorts the undelivered marks into pages, under their event and under each pattern that selects it.
func (r *Reading) placePending(entries []buffer.Entry) {
	slices.SortFunc(entries, func(a, b buffer.Entry) int { return cmp.Compare(a.Minute, b.Minute) })
	r.pending = map[string]map[bitpage.Page][]pendingMinute{}
	var patterns ident.Index[string]
	for _, selector := range r.selectors {
		if ident.IsPattern(selector) {
			patterns.Set(selector, selector)
		}
	}
	for _, entry := range entries {
		pages := bitpage.Split(entry.Users)
		for name := range entry.Users.Names {
			if bit, matters := r.bits[name]; matters {
				pages.Add(bit)
			}
		}
		r.addPending(entry.Event, entry.Minute, pages)
		for pattern := range patterns.Selecting(entry.Event) {
			r.addPending(pattern, entry.Minute, pages)
		}
	}
}

func (r *Reading) addPending(selector string, minute int64, pages bitpage.Pages) {
	if r.pending[selector] == nil {
		r.pending[selector] = map[bitpage.Page][]pendingMinute{}
	}
	for page, offsets := range pages {
		r.pending[selector][page] = append(r.pending[selector][page], pendingMinute{minute, offsets})
	}
}
