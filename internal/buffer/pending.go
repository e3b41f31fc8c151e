package buffer

import (
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

// Snapshot returns, as of one instant, the undelivered marks of a selection.
func (b *Buffer) Snapshot(selection Selection) (entries []Entry) {
	s := newSelector(selection)
	b.mu.Lock()
	sealed := b.sealed
	for _, event := range b.eventsAmong(&s) {
		for _, draft := range event.drafts {
			if s.wants(&draft.entry) {
				draft.settle()
				entries = s.appendCopy(entries, &draft.entry)
			}
		}
	}
	b.mu.Unlock()
	for i := range sealed {
		entries = s.appendSealed(entries, &sealed[i])
	}
	return entries
}

// eventsAmong returns the events whose drafts may be selected.
func (b *Buffer) eventsAmong(s *selector) (events []*Event) {
	if s.patterns != nil || len(b.drafting) <= len(s.Spans) {
		return b.drafting
	}
	for name := range s.Spans {
		if event := b.Event(name); event != nil {
			events = append(events, event)
		}
	}
	return events
}

// PendingEvents returns the events that have undelivered marks, with repeats.
func (b *Buffer) PendingEvents() []string {
	b.mu.Lock()
	sealed, drafting := b.sealed, b.drafting
	b.mu.Unlock()
	var names []string
	for _, event := range drafting {
		names = append(names, event.name)
	}
	for _, entry := range sealed {
		names = append(names, entry.Event)
	}
	return names
}

// PendingSpans returns, for each event with undelivered marks, the span from their first minute through the last.
// A mark for a date has the first minute of its day.
func (b *Buffer) PendingSpans(cal *calendar.Calendar) map[string]calendar.Span {
	spans := map[string]calendar.Span{}
	widen := func(entry Entry) {
		minute := entry.MinuteIn(*cal)
		span, known := spans[entry.Event]
		if !known {
			span = calendar.Span{Start: minute, End: minute}
		}
		spans[entry.Event] = calendar.Span{Start: min(span.Start, minute), End: max(span.End, minute+60)}
	}
	b.mu.Lock()
	sealed := b.sealed
	for _, event := range b.drafting {
		for _, draft := range event.drafts {
			widen(draft.entry)
		}
	}
	b.mu.Unlock()
	for _, entry := range sealed {
		widen(entry)
	}
	return spans
}

// Stats is the state of a buffer at one instant.
type Stats struct {
	Pending  Amount
	Refusing bool
	// FullEpisodes counts the times that the buffer began to refuse marks for lack of room.
	FullEpisodes uint64
}

// Stats returns the buffer's state.
func (b *Buffer) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	pending := b.sealedLoad
	pending.add(b.draftLoad)
	return Stats{Pending: pending, Refusing: b.closed || b.bytes() >= b.maxBytes, FullEpisodes: b.fullEpisodes}
}

// OldestAge returns how long the oldest undelivered mark has waited.
func (b *Buffer) OldestAge() time.Duration {
	b.mu.Lock()
	now := time.Now()
	sealed := b.sealed
	oldest := now
	if len(b.drafting) > 0 {
		oldest = b.drafting[0].draftingSince
	}
	b.mu.Unlock()
	return now.Sub(FirstBegun(sealed, oldest))
}
