package read

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// This file is the cache's part for results: what was worked out from one page of many buckets.

// resultSpec says what a result is worked out from, and how to keep it.
type resultSpec struct {
	// The name, the page and the first source identify the result.
	name    string
	page    bitpage.Page
	sources []store.Source
	// life is for how long the result is kept after each use.
	life time.Duration
	// isLong is set if the result is worth following the journal for, even between queries.
	isLong bool
	// isCopy is set if the result is not much smaller than its pages, so that it gives way to the others.
	isCopy bool
}

// resultKey names the results that differ only in their page.
type resultKey struct {
	name  string
	event string
	span  calendar.Span
	// buckets is their number, which grows while the span reaches into the future.
	buckets int
	isCopy  bool
}

func (s *resultSpec) key() resultKey {
	first := &s.sources[0]
	return resultKey{name: s.name, event: first.Event, span: first.Span, buckets: len(first.Buckets), isCopy: s.isCopy}
}

// anyPattern is the event under which the results of all patterns wait for changes.
const anyPattern = "*"

// dependencies returns the events whose changes may concern the result.
func (s *resultSpec) dependencies() (events []string) {
	for _, source := range s.sources {
		if ident.IsPattern(source.Event) {
			events = append(events, anyPattern)
		} else {
			events = append(events, source.Event)
		}
	}
	slices.Sort(events)
	return slices.Compact(events)
}

// resultGroup is the results of one key, so that one look-up finds all the pages of a warm answer.
// The cache's lock guards it.
type resultGroup struct {
	key          resultKey
	dependencies []string
	isLong       bool
	expires      time.Time
	use          groupUse
	// pages is in ascending order, and entries has the result of each.
	pages   []bitpage.Page
	entries []*cacheEntry
	few     fewUsers
}

// weigh returns what the group takes apart from its entries.
func (g *resultGroup) weigh() int64 {
	const groupBytes, bucketBytes = 300, 24
	return int64(groupBytes + bucketBytes*g.key.buckets)
}

// entryOf returns a page's result, or nil. The group may be nil.
func (g *resultGroup) entryOf(page bitpage.Page) *cacheEntry {
	if g == nil {
		return nil
	}
	// For the few pages that most groups have, this is faster than a binary search.
	if i := slices.Index(g.pages, page); i >= 0 {
		return g.entries[i]
	}
	return nil
}

// useResult calls use, under the cache's lock, if the cache has the result and it is current.
func useResult[C content](c *cache, spec *resultSpec, now time.Time, use func(C)) (found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result, found := currentResult[C](c, c.useGroup(spec, now), spec.page)
	if found {
		use(result)
	}
	return found
}

// beginResult returns an entry for a result that is about to be worked out.
// It returns nil if another query is at it, or has done it, even if that still waits to be confirmed.
func (c *cache) beginResult(spec resultSpec, result content, now time.Time) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.useGroup(&spec, now)
	if g == nil {
		g = c.addGroup(&spec, now)
	}
	i, isKnown := slices.BinarySearchFunc(g.pages, spec.page, bitpage.Page.Compare)
	if isKnown {
		if known := g.entries[i]; known.isLoading || c.isFollowed(known) {
			return nil
		}
		c.removeResult(g, i)
	}
	e := c.newEntry(spec.page.Lane, result, time.Time{})
	e.group = g
	e.isKept = true
	g.few = fewUsers{}
	g.pages = slices.Insert(g.pages, i, spec.page)
	g.entries = slices.Insert(g.entries, i, e)
	c.reweigh(e)
	return e
}

// reviseResult calls set, which changes a result that has been filled, under the cache's lock.
// It does nothing if the cache no longer has that result.
func (c *cache) reviseResult(spec resultSpec, result content, set func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.peekResult(spec); e != nil && e.content == result {
		set()
		c.reweigh(e)
	}
}

// discardResult gives up a result, so that another can be begun in its place. It does nothing if the cache no longer has it.
func (c *cache) discardResult(spec resultSpec, result content) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.peekResult(spec); e != nil && e.content == result {
		c.removeResult(e.group, slices.Index(e.group.entries, e))
	}
}

// lanesOfLongResults returns the lanes that are worth following between queries.
func (c *cache) lanesOfLongResults() (lanes bitpage.LaneSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.results.Values() {
		for _, e := range g.entries {
			if g.isLong && c.isFollowed(e) {
				lanes |= e.lane.Set()
			}
		}
	}
	return lanes
}

// The functions below need the lock to be held.

func (c *cache) listOf(key resultKey) *groupList {
	if key.isCopy {
		return c.copies
	}
	return c.results
}

// peekResult returns the spec's entry, or nil. That does not count as a use.
func (c *cache) peekResult(spec resultSpec) *cacheEntry {
	key := spec.key()
	g, _ := c.listOf(key).Peek(key)
	return g.entryOf(spec.page)
}

// useGroup returns the spec's group, or nil, and keeps it for longer.
func (c *cache) useGroup(spec *resultSpec, now time.Time) *resultGroup {
	key := spec.key()
	g, found := c.listOf(key).Get(key)
	if found {
		c.noteUse(g, now)
		g.expires = now.Add(spec.life)
	}
	return g
}

// currentResult returns a page's result if it can be served. The group may be nil.
func currentResult[C content](c *cache, g *resultGroup, page bitpage.Page) (result C, found bool) {
	if e := g.entryOf(page); c.prepare(e) {
		result, found = e.content.(C)
	}
	return result, found
}

func (c *cache) addGroup(spec *resultSpec, now time.Time) *resultGroup {
	g := &resultGroup{key: spec.key(), dependencies: spec.dependencies(), isLong: spec.isLong, expires: now.Add(spec.life)}
	c.removeSlidPast(g, now)
	g.use.last, _ = c.lastUses.Peek(g.key)
	c.noteUse(g, now)
	c.listOf(g.key).Add(g.key, g)
	for _, event := range g.dependencies {
		c.dependents[event] = append(c.dependents[event], g)
	}
	c.bytes += g.weigh()
	c.resultBytes += g.weigh()
	return g
}

// removeSlidPast gives up the results of a sliding window's earlier position. With thousands of
// events they would otherwise take more of the cache than those that are in use.
func (c *cache) removeSlidPast(g *resultGroup, now time.Time) {
	span := g.key.span
	if !span.Holds(now.Unix()) {
		return
	}
	i := slices.IndexFunc(c.dependents[g.dependencies[0]], func(other *resultGroup) bool {
		if other.key.name != g.key.name || other.key.event != g.key.event {
			return false
		}
		earlier := other.key.span
		if span.End == calendar.Endless {
			return earlier.End == span.End && earlier.Start < span.Start
		}
		return earlier.End-earlier.Start == span.End-span.Start && span.Start < earlier.End && earlier.End <= now.Unix()
	})
	if i >= 0 {
		c.results.Remove(c.dependents[g.dependencies[0]][i].key)
	}
}

func (c *cache) removeResult(g *resultGroup, i int) {
	c.release(g.entries[i])
	g.few = fewUsers{}
	g.pages = slices.Delete(g.pages, i, i+1)
	g.entries = slices.Delete(g.entries, i, i+1)
}

// sweepResults drops the results that have expired or are outdated.
func (c *cache) sweepResults(now time.Time) {
	for _, g := range slices.Concat(c.results.Values(), c.copies.Values()) {
		for i := len(g.entries) - 1; i >= 0; i-- {
			if !c.isFollowed(g.entries[i]) {
				c.removeResult(g, i)
			}
		}
		if g.expires.Before(now) || len(g.entries) == 0 {
			c.listOf(g.key).Remove(g.key)
		}
	}
}

// releaseGroup is called for each group that leaves the cache.
func (c *cache) releaseGroup(g *resultGroup) {
	for _, e := range g.entries {
		c.release(e)
	}
	g.pages, g.entries = nil, nil
	c.lastUses.Add(g.key, g.use.last)
	c.bytes -= g.weigh()
	c.resultBytes -= g.weigh()
	for _, event := range g.dependencies {
		c.dependents[event] = slices.DeleteFunc(c.dependents[event], func(other *resultGroup) bool { return other == g })
		if len(c.dependents[event]) == 0 {
			delete(c.dependents, event)
		}
	}
}
