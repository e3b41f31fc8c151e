package store

import (
	"maps"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// Group is the registry entries of the events that a pattern matches. They never change.
type Group struct {
	entries map[string]map[bitpage.Page]DayRange
	// merged is the entries as if they were one event's.
	merged map[bitpage.Page]DayRange
	// owners has the events with keys of their own in each page.
	owners map[bitpage.Page][]string
	slots  [bitpage.Slots]groupSlot
	// events returns those that have any entry, in order, and size is their number.
	events func() []string
	size   int

	// isOutdated is set once the registry has more for one of the events. The registry cache's lock guards it.
	isOutdated bool
}

// groupSlot is the events of a group that share one sheet.
type groupSlot struct {
	// event is any one of them, to name the sheet by, or "" if there are none.
	event string
	days  DayRange
}

// newGroup keeps the map.
func newGroup(entries map[string]map[bitpage.Page]DayRange) *Group {
	g := &Group{entries: entries, merged: map[bitpage.Page]DayRange{}, owners: map[bitpage.Page][]string{}}
	g.events = sync.OnceValue(func() []string {
		events := slices.Sorted(maps.Keys(entries))
		return slices.DeleteFunc(events, func(event string) bool { return len(entries[event]) == 0 })
	})
	for event, pages := range entries {
		g.add(event, pages)
	}
	for _, slot := range &g.slots {
		if slot.event != "" {
			g.merged[InSheets] = g.merged[InSheets].Widened(slot.days)
		}
	}
	return g
}

// add takes in an event's entries, but leaves the days in sheets out of merged.
func (g *Group) add(event string, pages map[bitpage.Page]DayRange) {
	if len(pages) > 0 {
		g.size++
	}
	if days, isInSheets := pages[InSheets]; isInSheets {
		slot := &g.slots[bitpage.SlotOf(event)]
		slot.event = event
		slot.days = slot.days.Widened(days)
		if len(pages) == 1 { // as for nearly all of thousands of events, whose maps are slow to go through
			return
		}
	}
	for page, days := range pages {
		if page != InSheets {
			g.merged[page] = g.merged[page].Widened(days)
			g.owners[page] = append(g.owners[page], event)
		}
	}
}

// addGroup lets the metadata answer for a pattern as for an event.
func (m *Metadata) addGroup(pattern string, g *Group) {
	if m.Groups == nil {
		m.Groups = map[string]*Group{}
	}
	m.Groups[pattern] = g
	m.Registry[pattern] = g.merged
}

// Knows reports whether the registry has an event that the selector selects.
// It must be one that was read, or lie within such a pattern.
func (m *Metadata) Knows(selector string) bool {
	if len(m.Registry[selector]) > 0 {
		return true
	}
	isUnreadPattern := ident.IsPattern(selector) && m.Groups[selector] == nil
	for _, g := range m.Groups {
		if len(g.entries[selector]) > 0 || (isUnreadPattern && ident.SelectsAny(selector, g.events())) {
			return true
		}
	}
	return false
}

// Days returns the days on which an event or a pattern that was read has pages, or the zero value.
func (m *Metadata) Days(selector string) (all DayRange) {
	for _, days := range m.Registry[selector] {
		all = all.Widened(days)
	}
	return all
}

// Events returns, in order, the events that a pattern which was read matches. The caller must not change the list.
func (m *Metadata) Events(pattern string) []string { return m.Groups[pattern].events() }

// EventCount returns the length of [Metadata.Events], without sorting them.
func (m *Metadata) EventCount(pattern string) int { return m.Groups[pattern].size }

// Owners returns the events of a pattern that may have keys of their own during
// its buckets, and lets the metadata answer for each. The others are wholly in sheets.
func (m *Metadata) Owners(source Source) []string {
	g := m.Groups[source.Event]
	owners := map[string]bool{}
	for page, events := range g.owners {
		for _, event := range events {
			if g.entries[event][page].overlap(source.Buckets) {
				owners[event] = true
			}
		}
	}
	for event := range owners {
		if _, known := m.Registry[event]; !known {
			m.Registry[event] = g.entries[event]
		}
	}
	return slices.Sorted(maps.Keys(owners))
}

func (g *Group) appendOwnRefs(refs []Ref, page bitpage.Page, buckets []calendar.Bucket) []Ref {
	for _, event := range g.owners[page] {
		refs = AppendRefs(refs, Ref{Event: event, Page: page}, g.entries[event][page].Among(buckets))
	}
	return refs
}

// AppendSheetRefs appends, once each, the sheets in which a pattern may have users of the page.
func (m *Metadata) AppendSheetRefs(refs []Ref, source Source, page bitpage.Page) []Ref {
	for _, slot := range &m.Groups[source.Event].slots {
		if slot.event != "" && m.SheetPages[page] {
			sheet := Ref{Event: slot.event, Page: page, Sheet: true}
			refs = AppendRefs(refs, sheet, slot.days.Among(source.Buckets))
		}
	}
	return refs
}
