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

// unassignedPage stands for names that have no ordinal yet. It is never stored:
// its offsets index a sorted list that belongs to one query.
var unassignedPage = bitpage.Page{Lane: bitpage.Lanes}

type source = store.Source

// Reading is one query's look at the buffer and at Redis.
type Reading struct {
	Attempt
	engine *Engine
	view   *read.View
	events []string
	reach  oldestRead
	// stepTier is that of any minutes or hours that are read although they had expired, and otherwise days.
	stepTier calendar.Tier
	doubts   *store.Warnings // once they have been asked for

	local      map[string]map[bitpage.Page][]localPart // by event or pattern and page, oldest first
	dictionary store.Dictionary
	bits       map[string]bitpage.Bit
	loose      []string
	// pendingSpans has those of all undelivered marks by event, if the scope needs days.
	pendingSpans map[string]calendar.Span
	// only holds the users that were asked about, or is nil for everybody.
	only bitpage.Pages
}

// localPart is the undelivered marks of one minute in one page.
type localPart struct {
	minute  int64
	offsets *roaring.Bitmap
}

// Scope narrows a reading.
type Scope struct {
	ids    []string           // if not nil, only these users matter
	pinned []store.Dictionary // ordinals must still mean what they meant in these
	// bytes is what the query holds beyond a walk's own needs, and keepsPages adds every page of its answer.
	bytes      int64
	keepsPages bool
	needsDays  bool
}

// lanes returns those that can have users who matter.
func (s Scope) lanes() (lanes bitpage.LaneSet) {
	if s.ids == nil {
		return bitpage.AllLanes
	}
	for _, id := range s.ids {
		lanes |= bitpage.LaneOf(id).Set()
	}
	return lanes
}

// read takes the local snapshot and only then looks at Redis, so that a flush
// between the two hides nobody.
func (e *Engine) read(ctx context.Context, m Attempt, sources []source, within Scope) (*Reading, error) {
	r := &Reading{Attempt: m, engine: e, reach: nothingRead, stepTier: calendar.Day}
	spans := map[string]calendar.Span{}
	for _, s := range sources {
		span, seen := spans[s.Event]
		if !seen {
			span, r.events = s.Span, append(r.events, s.Event)
		}
		spans[s.Event] = calendar.Span{Start: min(span.Start, s.Start), End: max(span.End, s.End)}
		r.reach = r.reach.with(s.Cover)
		if len(s.Buckets) > 0 && m.HasExpired(s.Buckets[0].Tier, s.Start) {
			r.stepTier = min(r.stepTier, s.Buckets[0].Tier)
		}
	}
	if slices.ContainsFunc(r.events, selectsDefault) {
		if err := e.flusher.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	eraseNotice := e.flusher.EraseNotice()
	entries := e.buffer.Snapshot(spans)
	if within.needsDays {
		r.pendingSpans = e.buffer.PendingSpans()
	}

	var err error
	if r.view, err = e.reader.View(ctx, within.lanes(), r.events...); err != nil {
		return nil, err
	}
	if err := e.checkRetention(ctx, m.Calendar); err != nil {
		return nil, err
	}
	if err := r.reserve(ctx, sources, entries, within); err != nil {
		return nil, err
	}
	if len(entries) > 0 && r.view.EraseNotice() != eraseNotice {
		erasures, err := e.store.ErasuresSince(ctx, buffer.FirstBegun(entries, entries[0].Begun))
		if err != nil {
			return nil, err
		}
		entries = erasures.Scrub(entries)
	}
	if err := r.placeNames(ctx, sources, entries, within); err != nil {
		return nil, err
	}
	if within.ids != nil {
		r.only = bitpage.Pages{}
		for _, id := range within.ids {
			r.only.Add(r.bitOf(id))
		}
	}
	r.placeLocal(entries)
	return r, nil
}

func selectsDefault(selector string) bool { return ident.Selects(selector, ident.DefaultEvent) }

// placeNames gives a bit to each name that the query has to recognise.
func (r *Reading) placeNames(ctx context.Context, sources []source, entries []buffer.Entry, within Scope) error {
	names := ident.UsersOf(within.ids...).Names
	needed := len(names) > 0
	if within.ids == nil {
		names = map[string]struct{}{}
		for _, entry := range entries {
			maps.Copy(names, entry.Users.Names)
		}
		needed = len(names) > 0 || slices.ContainsFunc(r.pages(sources), func(page bitpage.Page) bool { return page.Lane.HoldsNames() })
	}
	if !needed {
		return nil
	}
	list := slices.Collect(maps.Keys(names))
	var err error
	if r.dictionary, r.bits, err = r.engine.store.LookUp(ctx, list, within.pinned...); err != nil {
		return err
	}
	r.view.Use(r.dictionary)
	r.loose = placeUnassigned(list, r.bits)
	return nil
}

// placeUnassigned puts the names that have no bit into the loose page, and returns them.
func placeUnassigned(names []string, bits map[string]bitpage.Bit) []string {
	loose := slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, placed := bits[name]; return placed })
	slices.Sort(loose)
	for i, name := range loose {
		bits[name] = bitpage.Bit{Page: unassignedPage, Offset: uint32(i)}
	}
	return loose
}

func (r *Reading) bitOf(id string) bitpage.Bit {
	if small, ok := ident.Small(id); ok {
		return bitpage.SmallBit(small)
	}
	return r.bits[id]
}

func (r *Reading) placeLocal(entries []buffer.Entry) {
	slices.SortFunc(entries, func(a, b buffer.Entry) int { return cmp.Compare(a.Minute, b.Minute) })
	r.local = map[string]map[bitpage.Page][]localPart{}
	var patterns ident.Index[string]
	for _, selector := range r.events {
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
		r.addLocal(entry.Event, entry.Minute, pages)
		for pattern := range patterns.Selecting(entry.Event) {
			r.addLocal(pattern, entry.Minute, pages)
		}
	}
}

func (r *Reading) addLocal(selector string, minute int64, pages bitpage.Pages) {
	if r.local[selector] == nil {
		r.local[selector] = map[bitpage.Page][]localPart{}
	}
	for page, offsets := range pages {
		r.local[selector][page] = append(r.local[selector][page], localPart{minute, offsets})
	}
}
