package read

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Query is the stored side of one query: its metadata, and how far it has followed the journals.
// It is not safe for concurrent use.
type Query struct {
	reader *Reader
	store  *store.Store
	now    time.Time
	// events is those that the query was opened for by name.
	events []string
	// isRepeated is set if the process has asked about all of those before.
	isRepeated bool
	found      store.Metadata
	// dictionary says which ordinals the query is shown. Each lane is as the query's first read of its journal found it.
	dictionary store.Dictionary
	lanes      [bitpage.Lanes]queryLane
	// begun is the results that have been begun since the registry was last read.
	begun []*cacheEntry

	// headsBefore is the journals' heads as they were known before the query read any.
	headsBefore store.Heads
	// checkedLanes is those whose epoch has been compared with the meta's.
	checkedLanes bitpage.LaneSet
	// lostAt is the time of the latest loss that the query knows of, or 0.
	lostAt int64

	// isReused is set for a query that goes by another's look at Redis, whose warnings
	// and count of rollbacks it has. See reuse.go.
	isReused  bool
	warnings  *store.Warnings
	rollbacks uint64
	// spareRegistry is a map that the next reused query can take over from the pool.
	spareRegistry map[string]map[bitpage.Page]store.DayRange
}

// queryPool has queries that have ended. Allocating one would take much of a warm answer's time.
var queryPool = sync.Pool{New: func() any { return &Query{} }}

// End may be called once nothing uses the query any more.
func (q *Query) End() { queryPool.Put(q) }

// Begin reads the meta, and the registry entries of some events and patterns. In the same
// round trip it follows the journals that the query is likely to need, among the given lanes.
func (r *Reader) Begin(ctx context.Context, among bitpage.LaneSet, selectors ...string) (*Query, error) {
	var patterns []string
	var likely bitpage.LaneSet
	isRepeated := true
	for _, selector := range selectors {
		if ident.IsPattern(selector) {
			patterns = append(patterns, selector)
			likely |= r.probablyUsedLanes()
		} else {
			lanes, wasRead := r.likelyLanes(selector, among)
			likely |= lanes
			isRepeated = isRepeated && wasRead
		}
	}
	q, err := r.begin(ctx, likely, eventsAmong(selectors))
	if err != nil {
		return nil, err
	}
	q.isRepeated = isRepeated
	if patterns != nil {
		err = q.addPatterns(ctx, patterns)
	}
	return q, err
}

// eventsAmong returns the selectors that are not patterns.
func eventsAmong(selectors []string) []string {
	if !slices.ContainsFunc(selectors, ident.IsPattern) {
		return selectors
	}
	return slices.DeleteFunc(slices.Clone(selectors), ident.IsPattern)
}

func (r *Reader) begin(ctx context.Context, likely bitpage.LaneSet, events []string) (*Query, error) {
	cursors := make([]journalCursor, 0, likely.Len())
	for lane := range likely.All() {
		cursors = append(cursors, r.followers[lane].cursor())
	}
	first := r.journals.firstCalls(cursors)

	q := queryPool.Get().(*Query)
	*q = Query{reader: r, store: r.Store, events: events, headsBefore: r.Store.KnownHeads()}
	rollbacksBefore := r.Store.Rollbacks()
	var err error
	q.found, err = r.Store.ReadRepaired(ctx, store.MetadataScope{Events: events, Extra: &first.extra})
	if err != nil {
		return nil, err
	}
	q.lostAt = q.found.Meta.LostAt
	q.now = r.Store.Now()
	if r.cache.sweep(q.now) {
		r.Store.Registry.DropExpired(q.now)
	}
	q.takeFirstReads(ctx, first)
	registryHasLost := r.Store.Rollbacks() != rollbacksBefore
	// A lane that cannot be reached fails only the queries that need it.
	_ = q.catchUp(ctx, q.headsBefore.LanesToCheck(&q.found, registryHasLost))
	return q, nil
}

// likelyLanes returns the lanes that are worth following for an event before the registry has been read.
// It also reports whether an earlier query has read the event's entries.
func (r *Reader) likelyLanes(event string, among bitpage.LaneSet) (_ bitpage.LaneSet, wasRead bool) {
	if lanes, wasRead := r.Store.Registry.LikelyLanes(event); wasRead {
		return lanes & among, true
	}
	if among.Len() == 1 { // a question about one user
		return among, false
	}
	return r.probablyUsedLanes() & among, false
}

// probablyUsedLanes returns the lanes that have been followed. A new process tries them all, if that takes only one script.
func (r *Reader) probablyUsedLanes() bitpage.LaneSet {
	followed := r.followedLanes()
	if followed == 0 && r.journals.joinsLanes() {
		return bitpage.AllLanes
	}
	return followed
}

func (q *Query) addPatterns(ctx context.Context, patterns []string) error {
	if err := q.catchUp(ctx, q.found.Meta.UsedLanes()); err != nil {
		return err
	}
	lostAt, err := q.store.AddFollowed(ctx, &q.found, patterns, q.now)
	q.lostAt = max(q.lostAt, lostAt)
	return err
}

// Dictionary catches up with the lanes of names among some, and returns the dictionary that the query goes by.
// It lacks the lanes that the query has not looked at, so their names count as having no ordinal.
func (q *Query) Dictionary(ctx context.Context, lanes bitpage.LaneSet) (*store.Dictionary, error) {
	return &q.dictionary, q.catchUp(ctx, lanes&^bitpage.SmallIDLanes)
}

// Use makes the query go by a later dictionary. The journals of names must then be followed
// again, since the cache may still have users whom that dictionary has finished erasing.
func (q *Query) Use(later store.Dictionary) {
	q.dictionary = later
	for lane := range (bitpage.AllLanes &^ bitpage.SmallIDLanes).All() {
		q.lanes[lane].generation = 0
	}
}

// Lanes returns those in which the events and patterns of the query have ever had pages.
func (q *Query) Lanes() bitpage.LaneSet { return q.found.Lanes() }

// Rollbacks catches up with some lanes, and returns a number that has grown
// whenever Redis may have lost writes that this process had seen.
func (q *Query) Rollbacks(ctx context.Context, lanes bitpage.LaneSet) (uint64, error) {
	err := q.catchUp(ctx, lanes)
	return q.reader.rollbacks(), err
}

// IsRepeated reports whether the process has asked about the query's events before, and so will most likely again.
func (q *Query) IsRepeated() bool { return q.isRepeated }

// EraseNotice changes whenever a user has been erased.
func (q *Query) EraseNotice() string { return q.found.Meta.EraseNotice }

// Pages returns, in order, the pages in which the event may have users during the buckets.
func (q *Query) Pages(event string, buckets []calendar.Bucket) []bitpage.Page {
	return q.found.Pages(event, buckets)
}

// Knows reports whether the registry has the event, or one that the pattern matches.
func (q *Query) Knows(selector string) bool { return q.found.Knows(selector) }

// Days returns the first and last day on which the registry has an event or a pattern of the query.
func (q *Query) Days(selector string) store.DayRange { return q.found.Days(selector) }

// Events returns, in order, the events that a pattern of the query matches. The caller must not change the list.
func (q *Query) Events(pattern string) []string { return q.found.Events(pattern) }

// EventCount returns the length of [Query.Events], at less cost.
func (q *Query) EventCount(pattern string) int { return q.found.EventCount(pattern) }

// Owners returns the events of a pattern that have keys of their own, outside its sheets. Each can then be a source.
func (q *Query) Owners(pattern store.Source) []string { return q.found.Owners(pattern) }

// SomeEvents returns the first few named events, and how many there are.
func (q *Query) SomeEvents(ctx context.Context, few int) (names []string, all int, err error) {
	return q.store.SomeEvents(ctx, &q.found, few)
}

// Warnings includes the losses that reading has shown, so call it last.
func (q *Query) Warnings(ctx context.Context) store.Warnings {
	if q.warnings != nil {
		return *q.warnings
	}
	return q.store.WarningsOf(ctx, q.found, q.lostAt)
}

// RecentRemovals returns the erases and drops of the last days, up to the latest that the query's meta announces.
func (q *Query) RecentRemovals(ctx context.Context) store.Removals {
	return q.store.RecentRemovals(ctx, &q.found)
}

// checkEpoch notices, once for each lane, whether Redis has lost it.
func (q *Query) checkEpoch(ctx context.Context, lane bitpage.Lane, epoch string) {
	if q.checkedLanes&lane.Set() != 0 {
		return
	}
	q.checkedLanes |= lane.Set()
	// If the loss cannot be recorded, this answer warns all the same, and the next query tries again.
	lostAt, _ := q.store.NoteLane(ctx, q.found, lane, epoch)
	q.lostAt = max(q.lostAt, lostAt)
}

// mask takes out of a page's users those whom the query must not see. It is the last step before each visit,
// and fails if the cache may have lacked some users.
func (q *Query) mask(page bitpage.Page, users bitpage.Parts) (bitpage.Parts, error) {
	if page.Lane >= bitpage.Lanes { // the page of names that have no ordinal yet
		return users, nil
	}
	lane := &q.lanes[page.Lane]
	if lane.generation != 0 && !q.isSynced(page.Lane) {
		return nil, redisrun.Fail(redisrun.Stale, errors.New("the journal has started over"))
	}
	for i, part := range users {
		users[i] = q.visible(page, part)
		if users[i] != part {
			lane.masked++
		}
	}
	return users, nil
}

// visible leaves out the users who are being erased, and those whom the dictionary does not know.
// It returns the bitmap itself if there are none.
func (q *Query) visible(page bitpage.Page, users *roaring.Bitmap) *roaring.Bitmap {
	if erasing := q.lanes[page.Lane].erasing[page]; erasing != nil {
		return roaring.AndNot(users, erasing)
	}
	return q.dictionary.Mask(page, users)
}

// showsAll reports whether visible leaves out none of a page's offsets before some end.
func (q *Query) showsAll(page bitpage.Page, end uint32) bool {
	if page.Lane.HoldsNames() && page.Base()+end > q.dictionary.Count(page.Lane) {
		return false
	}
	return !q.isErasingIn(page)
}
