package read

import (
	"context"
	"errors"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// View is one query's look at some events and patterns. It is not safe for concurrent use.
type View struct {
	reader *Reader
	store  *store.Store
	now    time.Time
	// events is those that the view was opened for by name.
	events []string
	found  store.Metadata
	// dictionary says which ordinals the query is shown. Until it is set, none are.
	dictionary store.Dictionary
	lanes      [bitpage.Lanes]laneView
	// begun is the results that have been begun since the registry was last read.
	begun []*entry

	// headsBefore is the journals' heads as they were known before the view read any.
	headsBefore store.Heads
	// checkedLanes is those whose epoch has been compared with the meta's.
	checkedLanes bitpage.LaneSet
	// lostAt is the time of the latest loss that the view knows of, or 0.
	lostAt int64
}

// View reads the meta, and the registry entries of some events and patterns. In the same
// round trip it follows the journals that the query is likely to need, among the given lanes.
func (r *Reader) View(ctx context.Context, among bitpage.LaneSet, selectors ...string) (*View, error) {
	var events, patterns []string
	var likely bitpage.LaneSet
	for _, selector := range selectors {
		if ident.IsPattern(selector) {
			patterns = append(patterns, selector)
			likely |= r.followedLanes()
		} else {
			events = append(events, selector)
			likely |= r.likelyLanes(selector, among)
		}
	}
	cursors := make([]journalCursor, 0, likely.Len())
	for lane := range likely.All() {
		cursors = append(cursors, r.followers[lane].cursor())
	}
	first := r.journals.firstCalls(cursors)

	v := &View{reader: r, store: r.Store, events: events, headsBefore: r.Store.KnownHeads()}
	rollbacksBefore := r.Store.Rollbacks()
	var err error
	v.found, err = r.Store.ReadRepaired(ctx, store.Scope{Events: events, Extra: &first.extra})
	if err != nil {
		return nil, err
	}
	v.lostAt = v.found.Meta.LostAt
	v.now = r.Store.Now()
	if r.cache.sweep(v.now) {
		r.Store.Registry.DropExpired(v.now)
	}
	v.takeFirstReads(ctx, first)
	registryHasLost := r.Store.Rollbacks() != rollbacksBefore
	// A lane that cannot be reached fails only the queries that need it.
	_ = v.catchUp(ctx, v.headsBefore.LanesToCheck(&v.found, registryHasLost))
	if patterns != nil {
		err = v.addPatterns(ctx, patterns)
	}
	return v, err
}

// likelyLanes returns the lanes that are worth following for an event before the registry has been read.
// Those of names are not, since they are followed again with the dictionary. See [View.Use].
func (r *Reader) likelyLanes(event string, among bitpage.LaneSet) bitpage.LaneSet {
	lanes, known := r.Store.Registry.LikelyLanes(event)
	if !known && among.Len() == 1 { // a question about one user
		lanes = among
	}
	return lanes & among & bitpage.SmallIDLanes
}

func (v *View) addPatterns(ctx context.Context, patterns []string) error {
	if err := v.catchUp(ctx, v.found.Meta.UsedLanes()); err != nil {
		return err
	}
	lostAt, err := v.store.AddPatterns(ctx, &v.found, patterns)
	v.lostAt = max(v.lostAt, lostAt)
	return err
}

// Use makes the view read names as a dictionary has them. Their journals must then be followed again, which checks
// that the ordinals still mean the same.
func (v *View) Use(dictionary store.Dictionary) {
	v.dictionary = dictionary
	for lane := range (bitpage.AllLanes &^ bitpage.SmallIDLanes).All() {
		v.lanes[lane].generation = 0
	}
}

// Rollbacks catches up with some lanes, and returns a number that has grown
// whenever Redis may have lost writes that this process had seen.
func (v *View) Rollbacks(ctx context.Context, lanes bitpage.LaneSet) (uint64, error) {
	err := v.catchUp(ctx, lanes)
	return v.store.Rollbacks() + v.reader.resyncs(), err
}

// EraseNotice changes whenever a user has been erased.
func (v *View) EraseNotice() string { return v.found.Meta.EraseNotice }

// Pages returns the pages in which the event may have users during the buckets. It may repeat one.
func (v *View) Pages(event string, buckets []calendar.Bucket) []bitpage.Page {
	return v.found.Pages(event, buckets)
}

// Knows reports whether the registry has the event, or one that the pattern matches.
func (v *View) Knows(selector string) bool { return v.found.Knows(selector) }

// Days returns the first and last day on which the registry has an event or a pattern of the view.
func (v *View) Days(selector string) store.DayRange { return v.found.Days(selector) }

// Owners returns the events of a pattern that have keys of their own, outside its sheets. Each can then be a source.
func (v *View) Owners(pattern store.Source) []string { return v.found.Owners(pattern) }

// SomeEvents returns the first few named events, and how many there are.
func (v *View) SomeEvents(ctx context.Context, few int) (names []string, all int, err error) {
	return v.store.SomeEvents(ctx, &v.found, few)
}

// Warnings includes the losses that reading has shown, so call it last.
func (v *View) Warnings(ctx context.Context) store.Warnings {
	return v.store.WarningsOf(ctx, v.found, v.lostAt)
}

// checkEpoch notices, once for each lane, whether Redis has lost it.
func (v *View) checkEpoch(ctx context.Context, lane bitpage.Lane, epoch string) {
	if v.checkedLanes&lane.Set() != 0 {
		return
	}
	v.checkedLanes |= lane.Set()
	// If the loss cannot be recorded, this answer warns all the same, and the next query tries again.
	lostAt, _ := v.store.NoteLane(ctx, v.found, lane, epoch)
	v.lostAt = max(v.lostAt, lostAt)
}

// mask takes out of a page's users those whom the query must not see. It is the last step before each visit,
// and fails if the cache may have lacked some users.
func (v *View) mask(page bitpage.Page, users bitpage.Parts) (bitpage.Parts, error) {
	if page.Lane >= bitpage.Lanes { // the page of names that have no ordinal yet
		return users, nil
	}
	lane := &v.lanes[page.Lane]
	if lane.generation != 0 && !v.isSynced(page.Lane) {
		return nil, redisrun.Fail(redisrun.Stale, errors.New("the journal has started over"))
	}
	for i, part := range users {
		users[i] = v.visible(page, part)
		if users[i] != part {
			lane.masked++
		}
	}
	return users, nil
}

// visible leaves out the users who are being erased, and those whom the dictionary does not know.
// It returns the bitmap itself if there are none.
func (v *View) visible(page bitpage.Page, users *roaring.Bitmap) *roaring.Bitmap {
	if erasing := v.lanes[page.Lane].erasing[page]; erasing != nil {
		return roaring.AndNot(users, erasing)
	}
	return v.dictionary.Mask(page, users)
}
