package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// RegistryCache is what this process remembers of the registry. It forgets everything when the registry's era changes.
// The zero value is ready, and safe for concurrent use.
//
// It has each event's entries as Redis last gave or acknowledged them. Within an era an entry only widens until its
// pages have expired, so one that has narrowed or gone shows a loss. They also tell which lanes a query is likely to need.
//
// For patterns, and for queries that do no I/O, it has a copy of the registry that the journals keep current.
// That copy cannot show a loss, since a journal still has the records of an event that has been dropped.
type RegistryCache struct {
	mu     sync.Mutex
	era    string
	events map[string]cachedEvent
	// followed is nil until a query needs it.
	followed *followedRegistry
	// someNames is the first few named events, from when there were namedEvents of them.
	someNames   []string
	namedEvents int
}

type cachedEvent struct {
	// pages never changes. It is replaced instead.
	pages map[bitpage.Page]DayRange
	// lanes is those that had the event's pages when it was last read, if wasRead is set.
	lanes   bitpage.LaneSet
	wasRead bool
}

// enter forgets the events unless they are of the given era. The caller holds the lock.
// The followed copy has its own era, so that a writer who is behind does not cost the queries that copy.
func (c *RegistryCache) enter(era string) {
	if c.events != nil && c.era == era {
		return
	}
	c.era = era
	c.events = map[string]cachedEvent{}
	c.someNames = nil
	c.namedEvents = 0
}

// entriesOf returns what is remembered of some events. It must come before the read that they are compared with.
func (c *RegistryCache) entriesOf(events []string) (era string, seen []map[bitpage.Page]DayRange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen = make([]map[bitpage.Page]DayRange, len(events))
	for i, event := range events {
		seen[i] = c.events[event].pages
	}
	return c.era, seen
}

// noteRead remembers the entries of some events, of which entriesOf gave seen before they were read. Entries that were
// read as they were seen stay as they are, since the writer may have added to them meanwhile. After a rebuild none stay.
func (c *RegistryCache) noteRead(found *Metadata, events []string, seen []map[bitpage.Page]DayRange, rebuilt bool) {
	// Past this number, events without entries are left out, or else made-up names would fill the memory.
	const mostEvents = 16384
	if len(events) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(found.RegistryEra)
	c.events = withRoom(c.events, len(events))
	for i, event := range events {
		cached := c.events[event]
		pages := found.Registry[event]
		if rebuilt || !maps.Equal(seen[i], pages) {
			cached.pages = pages
		}
		cached.wasRead = true
		cached.lanes = found.lanesOfEntries(pages)
		if len(cached.pages) == 0 && len(c.events) > mostEvents {
			delete(c.events, event)
		} else {
			c.events[event] = cached
		}
	}
}

// withRoom returns the map, or a copy that has room for so many more keys if they would take it several steps to grow to.
func withRoom[V any](old map[string]V, more int) map[string]V {
	if more <= 4*len(old)+8 {
		return old
	}
	larger := make(map[string]V, len(old)+more)
	maps.Copy(larger, old)
	return larger
}

// Lanes returns those in which the events and patterns that were read have pages.
func (m *Metadata) Lanes() (lanes bitpage.LaneSet) {
	for _, pages := range m.Registry {
		lanes |= m.lanesOfEntries(pages)
	}
	return lanes
}

func (m *Metadata) lanesOfEntries(pages map[bitpage.Page]DayRange) (lanes bitpage.LaneSet) {
	if _, isInSheets := pages[InSheets]; isInSheets {
		for _, page := range m.sortedSheetPages {
			lanes |= page.Lane.Set()
		}
		if len(pages) == 1 { // as for nearly all of thousands of events, whose maps are slow to go through
			return lanes
		}
	}
	for page := range pages {
		if page != InSheets {
			lanes |= page.Lane.Set()
		}
	}
	return lanes
}

// NoteRegistered remembers entries that the registry of an era has acknowledged.
func (c *RegistryCache) NoteRegistered(era string, events map[string]map[bitpage.Page]DayRange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(era)
	for event, registered := range events {
		cached := c.events[event]
		pages := maps.Clone(registered)
		for page, known := range cached.pages {
			days, renewed := registered[page]
			if !renewed || (known.Holds(days.First) && known.Holds(days.Last)) {
				pages[page] = known
			}
		}
		cached.pages = pages
		c.events[event] = cached
	}
}

// LikelyLanes returns the lanes that had an event's pages when it was last read, and whether it has been.
func (c *RegistryCache) LikelyLanes(event string) (lanes bitpage.LaneSet, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.events[event]
	return cached.lanes, cached.wasRead
}

// DropExpired lets go of the followed copy if it is too old to be used again.
func (c *RegistryCache) DropExpired(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followed != nil && c.followed.hasExpired(now) {
		c.followed = nil
	}
}

// SomeEvents returns the first few named events. It asks Redis only when their number has changed.
func (s *Store) SomeEvents(ctx context.Context, found *Metadata, few int) (names []string, all int, err error) {
	if found.NamedEvents == 0 {
		return nil, 0, nil
	}
	if names, known := s.Registry.namesAt(found.NamedEvents); known {
		return names, found.NamedEvents, nil
	}
	listed, err := s.ReadEventList(ctx)
	if err != nil {
		return nil, 0, err
	}
	slices.Sort(listed.EventNames)
	names = slices.Clone(listed.EventNames[:min(few, len(listed.EventNames))])
	s.Registry.noteNames(names, listed.NamedEvents)
	return names, listed.NamedEvents, nil
}

func (c *RegistryCache) namesAt(namedEvents int) (names []string, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.someNames, c.namedEvents == namedEvents
}

func (c *RegistryCache) noteNames(names []string, namedEvents int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.someNames = names
	c.namedEvents = namedEvents
}

// narrowed reports whether any days that were seen, from oldest on, are missing from the current entries.
func narrowed(seen, current map[bitpage.Page]DayRange, oldest calendar.Date) bool {
	for page, days := range seen {
		if days.Last < oldest {
			continue
		}
		if !current[page].Holds(max(days.First, oldest)) || !current[page].Holds(days.Last) {
			return true
		}
	}
	return false
}
