package query

import (
	"cmp"
	"context"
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
	groups    groups
	// asked has the place of each of the scope's IDs, and is nil if everybody matters. only is for onlyUsers.
	asked []bitpage.Bit
	only  bitpage.Pages
	// pending has the undelivered marks by event or pattern, and by page, oldest first.
	// With a filter it also has those of the groups, which need not be in any source.
	pending      map[string]map[bitpage.Page][]pendingMinute
	pendingMarks int

	dictionary store.Dictionary
	// pendingNames has the names of each pending entry in turn, and pendingBits the place of each.
	pendingNames []string
	pendingBits  []bitpage.Bit
	// unassigned has the pending names of unassignedPage, by offset.
	unassigned []string

	// The rest is for the warnings.
	oldest oldestRead
	// expiredTier is that of any minutes or hours that are read although they had expired, and otherwise days.
	expiredTier calendar.Tier
	warnings    store.Warnings
	hasWarnings bool   // once they have first been needed
	steps       *Steps // nil unless ReadSteps made the reading
	// pendingSpans has, with steps, the span of each event's undelivered marks.
	pendingSpans map[string]calendar.Span
	// pendingEvents is nil until the events with undelivered marks are first needed.
	pendingEvents *[]string
}

// pendingMinute is the undelivered marks of one minute in one page, or those for one date.
type pendingMinute struct {
	minute int64
	// date is 0 unless the marks are for a date. The minute is then the first of its day.
	date    calendar.Date
	offsets *roaring.Bitmap
}

// isIn reports whether the marks will be in a cover's buckets once they are delivered.
func (p pendingMinute) isIn(cover *calendar.Cover) bool {
	if p.date != 0 {
		return cover.HasDay(p.date)
	}
	return cover.Holds(p.minute)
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
// The reading ends with the attempt.
func (a *Attempt) Read(ctx context.Context, sources []store.Source, scope Scope) (*Reading, error) {
	e := a.engine
	a.reading = Reading{attempt: a, engine: e, oldest: nothingRead, expiredTier: calendar.Day, steps: scope.steps}
	r := &a.reading
	selection := buffer.Selection{Spans: map[string]calendar.Span{}, IDs: scope.IDs}
	r.noteSources(sources, selection.Spans)
	err := r.noteGroups(selection.Spans)
	if err != nil {
		return nil, err
	}
	var pending []buffer.Entry
	if a.maxAge > 0 {
		pending, err = r.beginFromLook(ctx, selection)
	} else {
		pending, err = r.beginNow(ctx, selection, scope.lanes())
	}
	if err != nil {
		return nil, err
	}
	if err := a.reserveMemory(ctx, r.neededBytes(sources, pending, scope)); err != nil {
		return nil, err
	}
	for i, entry := range pending { // from here on, a date goes by its day in the namespace's zone
		pending[i].Minute = entry.MinuteIn(a.Calendar)
	}
	slices.SortFunc(pending, func(a, b buffer.Entry) int { return cmp.Compare(a.Minute, b.Minute) })
	if err := r.placeUsers(ctx, pending, scope); err != nil {
		return nil, err
	}
	r.placePending(pending)
	if err := r.readMasks(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// beginNow looks at the buffer and at Redis, and returns the pending marks.
func (r *Reading) beginNow(ctx context.Context, selection buffer.Selection, lanes bitpage.LaneSet) ([]buffer.Entry, error) {
	e := r.engine
	selectors := r.groups.withSelectors(r.selectors)
	if slices.ContainsFunc(selectors, selectsDefault) { // the bridge has users of that event alone
		if err := e.flusher.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	// The notice is taken first, so the copy is clear of at least the erases that it stands for.
	eraseNotice := e.flusher.EraseNotice()
	pending := e.buffer.Snapshot(selection)
	if r.steps != nil {
		r.pendingSpans = e.buffer.PendingSpans(&r.attempt.Calendar)
	}

	var err error
	r.stored, err = e.reader.Begin(ctx, lanes, selectors...)
	if err != nil {
		return nil, err
	}
	if err := r.attempt.checkCalendar(ctx); err != nil {
		return nil, err
	}
	return e.withoutErased(ctx, pending, eraseNotice, r.stored)
}

// beginFromLook is beginNow for an attempt that allows an older answer.
func (r *Reading) beginFromLook(ctx context.Context, selection buffer.Selection) (_ []buffer.Entry, err error) {
	a := r.attempt
	if err := a.useLook(ctx); err != nil {
		return nil, err
	}
	r.stored, err = a.look.stored.Reuse(ctx, a.Now, r.groups.withSelectors(r.selectors))
	return a.look.marks.Snapshot(selection, a.newMarks), err
}

// withoutErased takes the users out of a copy of the buffer whose erase the flusher had not yet heard of.
func (e *Engine) withoutErased(
	ctx context.Context, pending []buffer.Entry, eraseNotice string, stored *read.Query,
) ([]buffer.Entry, error) {
	if len(pending) == 0 || stored.EraseNotice() == eraseNotice {
		return pending, nil
	}
	erasures, err := e.store.ErasuresSince(ctx, buffer.FirstBegun(pending, pending[0].Begun))
	if err != nil {
		return nil, err
	}
	return erasures.Scrub(pending), nil
}

// noteSources records what the warnings need to know of the sources, and puts the span of each selector into spans.
func (r *Reading) noteSources(sources []store.Source, spans map[string]calendar.Span) {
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
}

// noteGroups resolves the groups of the attempt's filter, and widens the spans to take in all their marks.
func (r *Reading) noteGroups(spans map[string]calendar.Span) (err error) {
	r.groups, err = r.attempt.resolveGroups()
	for _, group := range r.groups.sources {
		spans[group.Event] = joinSpans(cmp.Or(spans[group.Event], group.Span), group.Span)
	}
	return err
}

// joinSpans returns the span from the earlier start to the later end.
func joinSpans(a, b calendar.Span) calendar.Span {
	return calendar.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

func selectsDefault(selector string) bool { return ident.Selects(selector, ident.DefaultEvent) }
