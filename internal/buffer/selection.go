package buffer

import (
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// Selection says which marks a query needs.
type Selection struct {
	// Spans has the time that matters for each of some events and patterns. Marks for a date
	// are selected if the span could hold their whole day in some zone.
	Spans map[string]calendar.Span
	// IDs, unless it is nil, has the only users who matter. The marks of others may be left out.
	IDs []string
}

// selector collects the entries of a selection.
type selector struct {
	Selection
	// patterns is nil unless the selection has any.
	patterns *ident.Index[calendar.Span]
}

func newSelector(selection Selection) selector {
	s := selector{Selection: selection}
	for name, span := range selection.Spans {
		if !ident.IsPattern(name) {
			continue
		}
		if s.patterns == nil {
			s.patterns = &ident.Index[calendar.Span]{}
		}
		s.patterns.Set(name, span)
	}
	return s
}

func (s *selector) wants(entry *Entry) bool {
	if entry.mayBeIn(s.Spans[entry.Event]) {
		return true
	}
	if s.patterns != nil {
		for span := range s.patterns.Selecting(entry.Event) {
			if entry.mayBeIn(span) {
				return true
			}
		}
	}
	return false
}

func (e *Entry) mayBeIn(span calendar.Span) bool {
	if !e.Dated {
		return span.Holds(e.Minute)
	}
	const shortestDay = 12 * 60 * 60 // whatever a change of clocks has taken out of it
	anywhere := calendar.Anywhere(e.Minute)
	return max(span.Start, anywhere.Start)+shortestDay <= min(span.End, anywhere.End)
}

// appendSealed appends what matters of an entry that no longer changes.
func (s *selector) appendSealed(entries []Entry, entry *Entry) []Entry {
	switch {
	case !s.wants(entry):
		return entries
	case s.IDs == nil:
		return append(entries, *entry)
	default:
		return s.appendAmongIDs(entries, entry)
	}
}

// appendCopy appends a copy of what matters of a wanted entry that is still growing.
func (s *selector) appendCopy(entries []Entry, entry *Entry) []Entry {
	if s.IDs == nil {
		return append(entries, entry.With(entry.Users.Clone()))
	}
	return s.appendAmongIDs(entries, entry)
}

// appendAmongIDs spares a question about a few users the work on all who are pending.
func (s *selector) appendAmongIDs(entries []Entry, entry *Entry) []Entry {
	var found []string
	for _, id := range s.IDs {
		if entry.Users.Has(id) {
			found = append(found, id)
		}
	}
	if found == nil {
		return entries
	}
	return append(entries, entry.With(ident.UsersOf(found...)))
}
