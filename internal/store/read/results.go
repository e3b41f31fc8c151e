package read

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// A memo of a sliding window is useless after a minute; one of whole days stays while it is asked for.
	slidingMemoLife, memoLife = 2 * time.Minute, time.Hour
	// longBuckets make a memo worth following the journal for, even between queries.
	longBuckets = 90
	// anyPattern is the event under which the memos of all patterns wait for changes.
	anyPattern = "*"
)

// memoKey names something that was worked out from one page of many buckets.
type memoKey struct {
	eventPage
	span    calendar.Span
	buckets int    // which grow while the span reaches into the future
	what    string // "" for the users of them all
}

func keyOf(s store.Source, page bitpage.Page, what string) memoKey {
	return memoKey{eventPage{s.Event, page}, s.Span, len(s.Buckets), what}
}

func lifeOf(s store.Source) time.Duration {
	if s.Buckets[0].Tier < calendar.Day || s.Buckets[len(s.Buckets)-1].Tier < calendar.Day {
		return slidingMemoLife
	}
	return memoLife
}

// memo is what an item needs beyond a page's fields if it stands for many.
type memo struct {
	page    bitpage.Page
	sources []store.Source
	// value is what a query has worked out, or nil for the sources' users, which the journal can add to.
	value   any
	opaque  bool
	byEvent bool // it keeps the users of a pattern's events apart, and has only those in sheets
	bytes   int64
	horizon uint32 // of the dictionary that value was worked out with
}

// isLong goes by days for what a query has worked out, whose sources may list no buckets.
func (m *memo) isLong() bool {
	const day = 24 * 60 * 60
	first := m.sources[0]
	return len(first.Buckets) >= longBuckets || (m.opaque && first.End-first.Start >= longBuckets*day)
}

// dependencies returns the pages whose changes concern the memo. A nil memo has none.
func (m *memo) dependencies() (pages []eventPage) {
	for i := 0; m != nil && i < len(m.sources); i++ {
		if event := m.sources[i].Event; ident.IsPattern(event) {
			pages = append(pages, eventPage{anyPattern, m.page})
		} else {
			pages = append(pages, eventPage{event, m.page})
		}
	}
	return slices.Compact(pages)
}

// concerns reports whether a change matters to the memo, and which users to add, or none to give the memo up.
func (m *memo) concerns(change placedChange) (users bitpage.Offsets, concerned bool) {
	if !m.opaque {
		return change.Users, ident.Selects(m.sources[0].Event, change.Event) && change.isIn(m.sources[0].Buckets)
	}
	return "", slices.ContainsFunc(m.sources, func(s store.Source) bool { return ident.Selects(s.Event, change.Event) && s.Holds(change.Minute) })
}

// openMemo returns a memo's users and value if the journal vouches for them.
// Otherwise it returns an item to fill, or nil if another query is at it.
func (c *cache) openMemo(what string, m memo, now time.Time) (users bitpage.Parts, known *memo, loading *item) {
	first := m.sources[0]
	key, expires := keyOf(first, m.page, what), now.Add(memoLife)
	if !m.opaque {
		expires = now.Add(lifeOf(first))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	it, found := c.memos.Get(key)
	if c.current(it) {
		it.expires = expires
		return it.appendTo(make(bitpage.Parts, 0, 3)), it.memo, nil
	} else if found && it.loading {
		return nil, nil, nil
	}
	const bucketBytes = 24
	m.bytes = int64(bucketBytes * len(first.Buckets))
	it = &item{lane: m.page.Lane, memo: new(m), era: c.lanes[m.page.Lane].era, loading: true, expires: expires, cached: true}
	c.memos.Remove(key)
	c.memos.Add(key, it)
	for _, page := range it.memo.dependencies() {
		c.memosOf[page] = append(c.memosOf[page], it)
	}
	c.reweigh(it)
	return nil, nil, it
}

func (c *cache) lanesOfLongMemos() (lanes bitpage.LaneSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.memos.Values() {
		if it.era == c.lanes[it.lane].era && it.memo.isLong() {
			lanes |= it.lane.Set()
		}
	}
	return lanes
}

// Results is what earlier queries have worked out from each of some pages, and the way to cache it for the others.
// The zero value has nothing and keeps nothing.
type Results[T any] struct {
	view  *View
	pages map[bitpage.Page]pageResult[T]
}

type pageResult[T any] struct {
	value   T
	found   bool
	loading *item // for Put to fill, or nil
	masked  int   // the lane's count when the result was opened
}

// OpenResults looks up what was worked out from each page of the sources' spans, and is found only if no user there has
// changed since. The name and the first source must identify it. The caller reads the other pages, puts their results
// in, and must call Close, even after an error.
//
// Pages for which hasPending reports true are left out, since the cache knows nothing of pending marks.
func OpenResults[T any](ctx context.Context, v *View, name string, sources []store.Source, pages []bitpage.Page,
	hasPending func(bitpage.Page) bool) (Results[T], error) {
	if len(sources) == 0 {
		return Results[T]{}, nil
	}
	var lanes bitpage.LaneSet
	for _, page := range pages {
		if page.Lane < bitpage.Lanes {
			lanes |= page.Lane.Set()
		}
	}
	if err := v.catchUp(ctx, lanes); err != nil {
		return Results[T]{}, err
	}
	results := Results[T]{view: v, pages: make(map[bitpage.Page]pageResult[T], len(pages))}
	for _, page := range pages {
		if page.Lane >= bitpage.Lanes || hasPending(page) {
			continue
		}
		lane, horizon := &v.lanes[page.Lane], uint32(0)
		erasing := lane.erasing[page]
		if page.Lane.HoldsNames() {
			horizon, erasing = v.dictionary.LatestVersions()[page.Lane.Partition()].Count, v.dictionary.Erasing(page.Lane)[page]
		}
		if erasing != nil {
			continue
		}
		_, known, it := v.reader.cache.openMemo(name, memo{page: page, sources: sources, opaque: true, horizon: horizon}, v.reader.Now())
		if known != nil && known.horizon <= horizon && v.onLine(page.Lane) {
			value, found := known.value.(T)
			results.pages[page] = pageResult[T]{value: value, found: found}
		} else if it != nil {
			v.opened = append(v.opened, it)
			results.pages[page] = pageResult[T]{loading: it, masked: lane.masked}
		}
	}
	return results, nil
}

// Get returns a page's result, if the cache had it when the results were opened.
func (r Results[T]) Get(page bitpage.Page) (value T, found bool) {
	result := r.pages[page]
	return result.value, result.found
}

// Put offers the cache a page's result, which takes so many bytes. The page must have been read since OpenResults.
func (r Results[T]) Put(page bitpage.Page, value T, bytes int) {
	result := r.pages[page]
	if result.loading == nil || r.view.lanes[page.Lane].masked != result.masked {
		return
	}
	c, it := r.view.reader.cache, result.loading
	c.mu.Lock()
	it.memo.value, it.memo.bytes = value, int64(bytes)
	c.mu.Unlock()
	c.fill(nil, it, content{}, r.view.lanes[page.Lane].heads...)
}

// Close lets other queries work out the results that were not put in.
func (r Results[T]) Close() {
	for _, result := range r.pages {
		if result.loading != nil {
			r.view.reader.cache.abandon(result.loading)
		}
	}
}

// checkRegistry gives up the memos just opened if the registry has grown since
// the view read it. They would lack the pages in between, whose records the
// cache has passed already, and which the view does not know to read.
func (v *View) checkRegistry(ctx context.Context) error {
	if len(v.opened) == 0 {
		return nil
	}
	var err error
	isCurrent := v.hasCurrentGroups()
	if isCurrent && len(v.events) > 0 {
		var found store.Metadata
		found, err = v.reader.ReadMetadata(ctx, v.events...)
		isCurrent = err == nil && maps.Equal(found.SheetPages, v.found.SheetPages) &&
			!slices.ContainsFunc(v.events, func(event string) bool { return !maps.Equal(found.Registry[event], v.found.Registry[event]) })
	}
	if !isCurrent {
		v.reader.cache.mu.Lock()
		defer v.reader.cache.mu.Unlock()
		for _, it := range v.opened {
			it.era = 0
		}
	}
	v.opened = nil
	return err
}
