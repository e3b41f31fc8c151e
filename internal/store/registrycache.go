package store

import (
	"maps"
	"sync"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// witness remembers what this process has seen in the registry. Within an era an entry only
// widens until its pages have expired, so one that has narrowed or gone was
// lost. The zero value is ready, and safe for concurrent use.
type witness struct {
	mu     sync.Mutex
	era    string
	events map[string]map[bitpage.Page]DayRange // the inner maps never change
}

// recall must come before the read that it is compared with.
func (w *witness) recall(events []string) (era string, seen []map[bitpage.Page]DayRange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range events {
		seen = append(seen, w.events[event])
	}
	return w.era, seen
}

// see replaces what is remembered of an event.
func (w *witness) see(era, event string, pages map[bitpage.Page]DayRange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.enter(era); len(pages) == 0 {
		delete(w.events, event)
	} else {
		w.events[event] = pages
	}
}

// NoteRegistered remembers entries that the registry of an era has acknowledged.
func (s *Store) NoteRegistered(era string, events map[string]map[bitpage.Page]DayRange) {
	w := &s.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	w.enter(era)
	for event, pages := range events {
		all := maps.Clone(pages)
		for page, known := range w.events[event] {
			if span, renewed := pages[page]; !renewed || (known.Holds(span.First) && known.Holds(span.Last)) {
				all[page] = known
			}
		}
		w.events[event] = all
	}
}

func (w *witness) enter(era string) {
	if w.events == nil || w.era != era {
		w.era, w.events = era, map[string]map[bitpage.Page]DayRange{}
	}
}

// narrowed reports whether days from oldest on that were seen are no longer registered.
func narrowed(seen, now map[bitpage.Page]DayRange, oldest calendar.Date) bool {
	for page, span := range seen {
		if span.Last >= oldest && (!now[page].Holds(max(span.First, oldest)) || !now[page].Holds(span.Last)) {
			return true
		}
	}
	return false
}
