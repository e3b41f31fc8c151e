// Package read reads pages, within the bounds of a round trip, through a cache.
package read

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// Reader is safe for concurrent use.
type Reader struct {
	*store.Store
	cache *cache
	// lanesOf has, for each event, the lanes that had its pages at its last view.
	lanesOf    *lru.Cache[string, bitpage.LaneSet]
	someEvents atomic.Pointer[eventSample]
	followKeys [bitpage.Lanes][]string
	// lanesApart is set once what looks like one server has refused a script over several lanes.
	lanesApart atomic.Bool
}

// New does no I/O.
func New(s *store.Store, cacheBytes int64) *Reader {
	const rememberedEvents = 16384
	lanesOf, _ := lru.New[string, bitpage.LaneSet](rememberedEvents) // the only error is for a size below 1
	r := &Reader{Store: s, lanesOf: lanesOf, cache: newCache(cacheBytes)}
	for lane := range bitpage.Lanes {
		r.followKeys[lane] = []string{s.Keys.State(lane), s.Keys.Journal(lane), s.Keys.Names(lane), s.Keys.Erasing(lane)}
	}
	return r
}

// View reads pages for one query. It is not safe for concurrent use.
type View struct {
	reader *Reader
	found  store.Metadata
	// dictionary says which ordinals Read returns. Until it is set, none.
	dictionary store.Dictionary
	lostAt     int64
	heads      store.Heads // as they were known before the view read any
	checked    bitpage.LaneSet
	events     []string
	catalog    *catalog // nil without patterns
	// opened is the memos that were begun since the registry was last read.
	opened []*item
	now    time.Time
	lanes  [bitpage.Lanes]followed
}

// View reads the meta, and the registry entries of some events and patterns. In the same
// round trip it follows the journals that the query is likely to need, among the given lanes.
func (r *Reader) View(ctx context.Context, among bitpage.LaneSet, selectors ...string) (*View, error) {
	var likely bitpage.LaneSet
	var events, patterns []string
	for _, selector := range selectors {
		if ident.IsPattern(selector) {
			patterns, likely = append(patterns, selector), likely|r.cache.followedLanes()
		} else {
			lanes, known := r.lanesOf.Get(selector)
			if !known && among.Len() == 1 {
				lanes = among // a question about one user
			}
			events, likely = append(events, selector), likely|lanes&among&bitpage.SmallIDLanes // see Use
		}
	}
	g, heads, setbacks := r.glanceAt(likely), r.KnownHeads(), r.Setbacks.Load()
	found, err := r.ReadRepairedMetadata(ctx, events, &g.ExtraCalls)
	if err != nil {
		return nil, err
	}
	v := &View{reader: r, found: found, events: events, heads: heads, lostAt: found.Meta.LostAt, now: r.Now()}
	r.cache.sweep(v.now)
	v.takeGlance(ctx, g)
	// A lane that is out of reach fails only the queries that need it.
	_ = v.catchUp(ctx, heads.Doubtful(&v.found, r.Setbacks.Load() != setbacks))
	for _, event := range events {
		r.lanesOf.Add(event, found.Lanes(event))
	}
	if patterns != nil {
		err = v.expand(ctx, patterns)
	}
	return v, err
}

// Use makes the view read names as the dictionary saw them. Their journals
// count as followed only once that has been done with its proofs.
func (v *View) Use(dictionary store.Dictionary) {
	v.dictionary = dictionary
	for lane := range (bitpage.AllLanes &^ bitpage.SmallIDLanes).All() {
		v.lanes[lane].line = 0
	}
}

// Setbacks catches up with some lanes, and returns a number that has grown
// whenever Redis may have lost writes that this process had seen.
func (v *View) Setbacks(ctx context.Context, lanes bitpage.LaneSet) (uint64, error) {
	err := v.catchUp(ctx, lanes)
	return v.reader.Setbacks.Load() + v.reader.cache.restarts.Load(), err
}

// EraseNotice changes whenever a user has been erased.
func (v *View) EraseNotice() string { return v.found.Meta.EraseNotice }

// Pages returns the pages in which the event has had users during the buckets.
func (v *View) Pages(event string, buckets []calendar.Bucket) []bitpage.Page {
	return v.found.Pages(event, buckets)
}

// Knows reports whether the registry has the event, or one that the pattern matches.
func (v *View) Knows(selector string) bool { return v.found.Knows(selector) }

// DayRange returns the first and last day on which the registry has an event or a pattern of the view.
func (v *View) Days(selector string) store.DayRange { return v.found.Days(selector) }

// Owners returns the events of a pattern that its sheets do not wholly cover. Read can then take each as a source.
func (v *View) Owners(pattern store.Source) []string { return v.found.Owners(pattern) }

// Warnings includes the losses that reading has shown, so call it last.
func (v *View) Warnings(ctx context.Context) store.Warnings {
	return v.reader.WarningsOf(ctx, v.found, v.lostAt)
}

func (v *View) noteLoss(ctx context.Context) {
	v.lostAt = v.reader.Now().Unix()
	_ = v.reader.NoteLoss(ctx, v.found.Meta.Epoch, v.lostAt) // or else the next query does
}

func (v *View) checkLane(ctx context.Context, lane bitpage.Lane, epoch string) {
	if v.checked&lane.Set() == 0 {
		v.checked |= lane.Set()
		// If the loss cannot be recorded, this reply warns all the same and the next one tries again.
		lostAt, _ := v.reader.NoteLane(ctx, v.found, lane, epoch)
		v.lostAt = max(v.lostAt, lostAt)
	}
}

// eventSample is a few of the named events. It is read again when their number changes.
type eventSample struct {
	all   int
	names []string
}

// SomeEvents returns the first few named events, and how many there are.
func (v *View) SomeEvents(ctx context.Context, few int) (names []string, all int, err error) {
	sample := v.reader.someEvents.Load()
	if v.found.NamedEvents == 0 {
		return nil, 0, nil
	} else if sample == nil || sample.all != v.found.NamedEvents {
		found, err := v.reader.ReadEventList(ctx)
		if err != nil {
			return nil, 0, err
		}
		slices.Sort(found.EventNames)
		sample = &eventSample{found.NamedEvents, slices.Clone(found.EventNames[:min(few, len(found.EventNames))])}
		v.reader.someEvents.Store(sample)
	}
	return sample.names, sample.all, nil
}
