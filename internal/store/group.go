package store

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Group is the registry entries of the events that a pattern matches. It never changes.
type Group struct {
	entries map[string]map[bitpage.Page]DayRange
	// merged is the entries as if they were one event's.
	merged map[bitpage.Page]DayRange
	// owners has the events with keys of their own in each page.
	owners map[bitpage.Page][]string
	// slots has, for each sheet, the days of its events, and one of them to name it by.
	slots [bitpage.Slots]struct {
		event string
		days  DayRange
	}
}

// NewGroup keeps the map.
func NewGroup(entries map[string]map[bitpage.Page]DayRange) *Group {
	g := &Group{entries: entries, merged: map[bitpage.Page]DayRange{}, owners: map[bitpage.Page][]string{}}
	for event, pages := range entries {
		for page, days := range pages {
			if g.merged[page] = g.merged[page].Widened(days); page == InSheets {
				slot := &g.slots[bitpage.SlotOf(event)]
				slot.event, slot.days = event, slot.days.Widened(days)
			} else {
				g.owners[page] = append(g.owners[page], event)
			}
		}
	}
	return g
}

// AddGroup lets the survey answer for a pattern as for an event.
func (s *Metadata) AddGroup(pattern string, g *Group) {
	if s.Groups == nil {
		s.Groups = map[string]*Group{}
	}
	s.Groups[pattern], s.Registry[pattern] = g, g.merged
}

// Knows reports whether the registry has an event that the selector selects.
// It must be one that was surveyed, or a name that such a pattern matches.
func (s *Metadata) Knows(selector string) bool {
	for _, g := range s.Groups {
		if len(g.entries[selector]) > 0 {
			return true
		}
	}
	return len(s.Registry[selector]) > 0
}

// DayRange returns those on which a surveyed event or pattern has pages, or the zero value.
func (s *Metadata) Days(selector string) (all DayRange) {
	for _, days := range s.Registry[selector] {
		all = all.Widened(days)
	}
	return all
}

// Owners returns the events of a pattern that may have keys of their own during
// its buckets, and lets the survey answer for each. The others are wholly in sheets.
func (s *Metadata) Owners(source Source) []string {
	g, owners := s.Groups[source.Event], map[string]bool{}
	for page, events := range g.owners {
		for _, event := range events {
			if g.entries[event][page].overlap(source.Buckets) {
				owners[event] = true
			}
		}
	}
	for event := range owners {
		if _, surveyed := s.Registry[event]; !surveyed {
			s.Registry[event] = g.entries[event]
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

// AppendSharedRefs appends, once each, the sheets in which a pattern may have users of the page.
func (s *Metadata) AppendSharedRefs(refs []Ref, source Source, page bitpage.Page) []Ref {
	for _, slot := range &s.Groups[source.Event].slots {
		if slot.event != "" && s.SheetPages[page] {
			refs = AppendRefs(refs, Ref{Event: slot.event, Page: page, Sheet: true, Shared: true}, slot.days.Among(source.Buckets))
		}
	}
	return refs
}
