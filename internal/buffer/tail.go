package buffer

import (
	"math"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// maxTailMarks is how many new marks a tail takes, in about 8 MiB.
const maxTailMarks = 1 << 17

// Tail is the marks that were undelivered at one instant, and all that the buffer has taken since, delivered or not.
// Together with any later look at Redis it has every mark of the process. It is safe for concurrent use.
type Tail struct {
	buffer *Buffer
	// heard is the new marks, and is only ever appended to. The buffer's lock guards it and lacksMarks.
	heard      []Heard
	lacksMarks bool

	// A mark only appends to heard. The queries that need the marks sort them into events, under this lock.
	mu     sync.Mutex
	events map[string]*tailEvent
	sorted int
}

// tailEvent is one event's marks in a tail.
type tailEvent struct {
	first []Entry
	later map[When]*Entry // the new marks
}

// BeginTail returns a tail, and the marks that are undelivered. The caller must give it those with [Tail.Start],
// once it has taken out the users who were erased, and must End it.
func (b *Buffer) BeginTail() (*Tail, []Entry) {
	t := &Tail{buffer: b, events: map[string]*tailEvent{}}
	b.mu.Lock()
	b.tails = append(b.tails, t)
	b.mu.Unlock()
	always := calendar.Span{Start: math.MinInt64, End: math.MaxInt64}
	return t, b.Snapshot(Selection{Spans: map[string]calendar.Span{"*": always}})
}

// Start gives the tail its first marks. It must come before any Snapshot.
func (t *Tail) Start(entries []Entry) {
	for _, entry := range entries {
		event := t.event(entry.Event)
		event.first = append(event.first, entry)
	}
}

func (t *Tail) event(name string) *tailEvent {
	event := t.events[name]
	if event == nil {
		event = &tailEvent{later: map[When]*Entry{}}
		t.events[name] = event
	}
	return event
}

// End stops the tail from taking marks. It still serves the queries that began before.
func (t *Tail) End() {
	b := t.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tails = slices.DeleteFunc(b.tails, func(other *Tail) bool { return other == t })
}

// hear takes a mark. The caller holds the buffer's lock.
func (t *Tail) hear(mark Heard) {
	t.lacksMarks = t.lacksMarks || len(t.heard) == maxTailMarks
	if !t.lacksMarks {
		t.heard = append(t.heard, mark)
	}
}

// NewMarks returns the marks since the tail began, oldest first, and whether those are all.
func (t *Tail) NewMarks() (marks []Heard, isWhole bool) {
	t.buffer.mu.Lock()
	defer t.buffer.mu.Unlock()
	return t.heard, !t.lacksMarks
}

// Snapshot is [Buffer.Snapshot] for the tail's first marks, and at least those that NewMarks has returned.
func (t *Tail) Snapshot(selection Selection, newMarks []Heard) (entries []Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; t.sorted < len(newMarks); t.sorted++ {
		mark := &newMarks[t.sorted]
		t.event(mark.Event).add(mark)
	}
	if len(t.events) == 0 {
		return nil
	}
	s := newSelector(selection)
	if s.patterns != nil {
		for _, event := range t.events {
			entries = event.appendTo(entries, &s)
		}
		return entries
	}
	for name := range selection.Spans {
		if event := t.events[name]; event != nil {
			entries = event.appendTo(entries, &s)
		}
	}
	return entries
}

func (e *tailEvent) add(mark *Heard) {
	when := When{Minute: mark.Minute, Dated: mark.Dated}
	entry := e.later[when]
	if entry == nil {
		entry = &Entry{Event: mark.Event, Minute: mark.Minute, Dated: mark.Dated, Users: &ident.Users{}}
		e.later[when] = entry
	}
	mark.AddTo(entry.Users)
}

func (e *tailEvent) appendTo(entries []Entry, s *selector) []Entry {
	for i := range e.first {
		entries = s.appendSealed(entries, &e.first[i])
	}
	for _, entry := range e.later {
		if s.wants(entry) {
			entries = s.appendCopy(entries, entry)
		}
	}
	return entries
}
