// Package buffer holds marks in memory until Redis has acknowledged them.
//
// A mark goes into a draft, which is still growing. Seal turns the drafts
// into held entries, which no longer change and so can be read without a
// lock. A held entry stays visible to Snapshot until Replace lets it go.
package buffer

import (
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	// Each minute, the default event's filter may take this much heap, and all
	// other events' filters together as much again. That covers every small
	// ID, or a million UUIDs.
	filterBudget = 33 << 20
	// maxDraftBytes of drafts ask for an early flush.
	maxDraftBytes = 4 << 20
)

// Buffer is safe for concurrent use, except that only one goroutine at a time
// may Replace.
type Buffer struct {
	now       func() time.Time
	maxBytes  int64
	maxEvents int
	large     chan struct{}
	events    sync.Map // by name, *Event
	// admitted is held for reading by each batch, so that Close never splits one.
	admitted sync.RWMutex

	mu            sync.Mutex
	minute        int64
	sinceTick     int // marks that took the lock
	closed        bool
	listener      func(Heard) // nil unless somebody listens
	lastRetiring  int64
	namedEvents   int
	onlyEvents    map[string]struct{} // if not nil, the namespace has room for no others
	drafting      []*Event
	filtered      []*Event
	defaultBudget budget
	namedBudget   budget
	held          []Entry // only ever appended to or replaced whole
	seals         uint64
	draftLoad     Load
	heldLoad      Load
	full          bool
	fullEpisodes  uint64
}

// New returns an empty buffer that goes by the given clock.
func New(now func() time.Time, maxBytes int64, maxEvents int) *Buffer {
	b := &Buffer{now: now, maxBytes: maxBytes, maxEvents: maxEvents, large: make(chan struct{}, 1), minute: calendar.MinuteOf(now())}
	b.dropFilters()
	b.events.Store(ident.DefaultEvent, &Event{buffer: b, name: ident.DefaultEvent})
	return b
}

// Tick turns the minute if it is time, so that a repeat mark need not ask.
func (b *Buffer) Tick() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sinceTick = 0
	b.readClock()
	b.retireIdleEvents()
}

// readClock needs the lock, or a slow reader could turn the minute back.
func (b *Buffer) readClock() {
	if minute := calendar.MinuteOf(b.now()); minute != b.minute {
		b.minute = minute
		b.dropFilters()
	}
}

// checkClock is for a mark that has taken the lock, and may be the first thing
// to run after the process was paused. Reading the clock costs half as much as
// such a mark, so in a flood only a few of them do.
func (b *Buffer) checkClock() {
	const floodMarks, oneIn = 1024, 16
	if b.sinceTick++; b.sinceTick <= floodMarks || b.sinceTick%oneIn == 0 {
		b.readClock()
	}
}

// Heard is a mark that the buffer has just taken.
type Heard struct {
	Event     string
	Minute    int64
	IsEarlier bool // than the current minute
	// The user is Name, or Small if that is empty.
	Small uint32
	Name  string
}

// Listen replaces the function that hears of each mark, except of repeats that the
// filter knows. It runs under the buffer's lock, so any later Snapshot has the mark. It may be nil.
func (b *Buffer) Listen(listener func(Heard)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listener = listener
}

// Large signals that enough has piled up to flush before the interval ends.
func (b *Buffer) Large() <-chan struct{} { return b.large }

// Seal returns every undelivered mark. Later marks go to new drafts.
func (b *Buffer) Seal() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.seal()
}

// SealAndReset is Seal, and makes the next mark of every user a first one.
func (b *Buffer) SealAndReset() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropFilters()
	return b.seal()
}

func (b *Buffer) seal() []Entry {
	b.seals++
	for _, event := range b.drafting {
		for _, draft := range event.drafts {
			draft.settle()
			draft.Seal = b.seals
			b.held = append(b.held, draft.Entry)
			b.heldLoad.add(draft.load)
		}
		event.drafts, event.current = nil, nil
	}
	b.drafting, b.draftLoad = nil, Load{}
	return slices.Clip(b.held)
}

// Replace puts rest in the place of sealed, which Seal or Held returned since
// the last Replace. Leave out of rest only what Redis has acknowledged or
// what has been counted as lost: until then, the held copy is what keeps
// those users in query results.
func (b *Buffer) Replace(sealed, rest []Entry) {
	before, after := Weigh(sealed), Weigh(rest)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = slices.Concat(rest, b.held[len(sealed):])
	b.heldLoad.subtract(before)
	b.heldLoad.add(after)
	// Half, so that a buffer that hovers at its limit is in one episode.
	b.full = b.full && b.bytes() > b.maxBytes/2
}

// Hold adds marks that were accepted earlier, whatever the byte limit says,
// as a sealing of their own. It returns that sealing's number.
func (b *Buffer) Hold(entries []Entry) uint64 {
	load := Weigh(entries)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seals++
	for _, entry := range entries {
		entry.Seal = b.seals
		b.held = append(b.held, entry)
	}
	b.heldLoad.add(load)
	return b.seals
}

// Held returns the sealed marks that are not yet delivered.
func (b *Buffer) Held() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.held)
}

// Snapshot returns, as of one instant, the undelivered marks of the events
// that some selectors select, each within its span.
func (b *Buffer) Snapshot(spans map[string]calendar.Span) []Entry {
	var index ident.Index[calendar.Span]
	for selector, span := range spans {
		index.Set(selector, span)
	}
	isWanted := func(entry Entry) bool {
		for span := range index.Selecting(entry.Event) {
			if span.Holds(entry.Minute) {
				return true
			}
		}
		return false
	}
	var entries []Entry
	b.mu.Lock()
	held := b.held
	for _, event := range b.eventsAmong(spans) {
		for _, draft := range event.drafts {
			if isWanted(draft.Entry) {
				draft.settle()
				entries = append(entries, draft.With(draft.Users.Clone()))
			}
		}
	}
	b.mu.Unlock()
	for _, entry := range held {
		if isWanted(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// eventsAmong returns the events whose drafts the selectors may select.
func (b *Buffer) eventsAmong(spans map[string]calendar.Span) (events []*Event) {
	for selector := range spans {
		if ident.IsPattern(selector) {
			return b.drafting
		} else if event := b.Event(selector); event != nil {
			events = append(events, event)
		}
	}
	return events
}

// PendingEvents returns the events that have undelivered marks, with repeats.
func (b *Buffer) PendingEvents() []string {
	b.mu.Lock()
	held, drafting := b.held, b.drafting
	b.mu.Unlock()
	var names []string
	for _, event := range drafting {
		names = append(names, event.name)
	}
	for _, entry := range held {
		names = append(names, entry.Event)
	}
	return names
}

// PendingSpans returns, for each event with undelivered marks, the span from their first minute through their last.
func (b *Buffer) PendingSpans() map[string]calendar.Span {
	spans := map[string]calendar.Span{}
	widen := func(entry Entry) {
		span, known := spans[entry.Event]
		if !known {
			span = calendar.Span{Start: entry.Minute, End: entry.Minute}
		}
		spans[entry.Event] = calendar.Span{Start: min(span.Start, entry.Minute), End: max(span.End, entry.Minute+60)}
	}
	b.mu.Lock()
	held := b.held
	for _, event := range b.drafting {
		for _, draft := range event.drafts {
			widen(draft.Entry)
		}
	}
	b.mu.Unlock()
	for _, entry := range held {
		widen(entry)
	}
	return spans
}

// Close refuses all later marks. What is held stays.
func (b *Buffer) Close() {
	b.admitted.Lock()
	defer b.admitted.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.dropFilters()
}

// Stats is the state of a buffer at one instant.
type Stats struct {
	Pending  Load
	Refusing bool
	// FullEpisodes counts the times that the buffer began to refuse marks for lack of room.
	FullEpisodes uint64
}

// Stats returns the buffer's state.
func (b *Buffer) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	pending := b.heldLoad
	pending.add(b.draftLoad)
	return Stats{Pending: pending, Refusing: b.closed || b.bytes() >= b.maxBytes, FullEpisodes: b.fullEpisodes}
}

// OldestAge returns how long the oldest undelivered mark has waited.
func (b *Buffer) OldestAge() time.Duration {
	b.mu.Lock()
	now := time.Now()
	held, oldest := b.held, now
	if len(b.drafting) > 0 {
		oldest = b.drafting[0].draftingSince
	}
	b.mu.Unlock()
	return now.Sub(FirstBegun(held, oldest))
}

func (b *Buffer) bytes() int64 { return b.draftLoad.Bytes + b.heldLoad.Bytes }

func (b *Buffer) dropFilters() {
	for _, event := range b.filtered {
		event.filter.Store(nil)
	}
	b.filtered = nil
	b.defaultBudget, b.namedBudget = filterBudget, filterBudget
}
