// Package buffer holds marks in memory until Redis has acknowledged them.
//
// A mark first asks its event's filter, without a lock, whether the user has been marked in this
// minute (event.go, filter.go, dated.go). If not, it goes into a draft, which is still growing (draft.go).
// Seal turns the drafts into sealed entries, which never change and so can be read without a lock
// (seal.go). Queries see both kinds through Snapshot until Replace lets an entry go (pending.go).
// Queries that make do with an earlier look at Redis see them through a Tail instead (tail.go).
// Recent keeps what was delivered, in case Redis loses it (recent.go).
package buffer

import (
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	// Each minute, the default event's filter may take this much heap, and all
	// other events' filters together as much again. That covers every small
	// ID, or a million UUIDs. The filters of all dates have a third such budget.
	filterBudget = 33 << 20
	// maxDraftBytes is the size at which the drafts ask for an early flush.
	maxDraftBytes = 4 << 20
)

// Buffer is one process's undelivered marks. It is safe for concurrent use,
// except that only one goroutine at a time may Replace.
type Buffer struct {
	now       func() time.Time
	maxBytes  int64
	maxEvents int
	large     chan struct{}
	events    sync.Map // by name, *Event
	// batches is held for reading by each batch, so that Close never splits one. It is taken before mu.
	batches sync.RWMutex

	mu            sync.Mutex
	minute        int64 // the current one
	sinceTick     int   // marks that took the lock
	closed        bool
	listener      func(Heard) // nil unless somebody listens
	tails         []*Tail
	lastRetiring  int64 // the minute in which idle events were last looked for
	namedEvents   int
	onlyEvents    map[string]struct{} // if not nil, the namespace has room for no others
	drafting      []*Event            // those that have drafts, oldest first
	filtered      []*Event            // those that have a filter
	defaultBudget budget
	namedBudget   budget
	datedBudget   budget
	sealed        []Entry // only ever appended to or replaced whole
	seals         uint64  // the number of the latest sealing
	draftLoad     Amount
	sealedLoad    Amount
	full          bool
	fullEpisodes  uint64
}

// New returns an empty buffer that goes by the given clock.
func New(now func() time.Time, maxBytes int64, maxEvents int) *Buffer {
	b := &Buffer{
		now:       now,
		maxBytes:  maxBytes,
		maxEvents: maxEvents,
		large:     make(chan struct{}, 1),
		minute:    calendar.MinuteOf(now()),
	}
	b.dropFilters()
	b.events.Store(ident.DefaultEvent, &Event{buffer: b, name: ident.DefaultEvent})
	return b
}

// Tick moves on to the next minute if it is time, so that a repeat mark need not read the clock.
func (b *Buffer) Tick() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sinceTick = 0
	b.readClock()
	b.retireIdleEvents()
}

// readClock sets the current minute. It needs the lock, or a slow caller could set the minute back.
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
	b.sinceTick++
	if b.sinceTick <= floodMarks || b.sinceTick%oneIn == 0 {
		b.readClock()
	}
}

// Heard is a mark that the buffer has just taken.
type Heard struct {
	Event     string
	Minute    int64
	Dated     bool // as in [Entry]
	IsEarlier bool // than the current minute
	// The user is Name, or Small if that is empty.
	Small uint32
	Name  string
}

// AddTo puts the mark's user into a set, and reports whether they are new to it.
func (h *Heard) AddTo(users *ident.Users) bool {
	if h.Name != "" {
		return users.AddName(h.Name)
	}
	return users.Small.CheckedAdd(h.Small)
}

// Listen replaces the function that hears of each mark, except of those for a date and of repeats
// that the filter knows. It runs under the buffer's lock, so any later Snapshot has the mark. It may be nil.
func (b *Buffer) Listen(listener func(Heard)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listener = listener
}

// Large signals that enough has piled up to flush before the interval ends.
func (b *Buffer) Large() <-chan struct{} { return b.large }

// Close refuses all later marks. The undelivered ones stay.
func (b *Buffer) Close() {
	b.batches.Lock()
	defer b.batches.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.dropFilters()
}

func (b *Buffer) bytes() int64 { return b.draftLoad.Bytes + b.sealedLoad.Bytes }

// checkRoom says why the buffer cannot take marks of the event, or returns nil.
func (b *Buffer) checkRoom(event string) error {
	switch {
	case b.closed:
		return fault.ErrClosed
	case b.bytes() >= b.maxBytes:
		if !b.full {
			b.full = true
			b.fullEpisodes++
		}
		return fault.ErrBufferFull
	case b.onlyEvents != nil && event != ident.DefaultEvent:
		if _, known := b.onlyEvents[event]; !known {
			return TooManyEvents(event, b.maxEvents)
		}
	}
	return nil
}
