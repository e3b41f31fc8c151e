package buffer

import (
	"cmp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

const (
	// A named event gets a filter once it has had this many marks in a minute.
	quietMarks = 64
	// A mark made more than this many seconds after its minute began is a back-fill.
	backfillAge = 5 * 60
)

// Event is the buffer's part for one event. While idle it holds no memory
// beyond itself.
type Event struct {
	filter atomic.Pointer[filter] // of the current minute, or nil
	// dateFilters is the same for marks for a date. The slice is replaced whole.
	dateFilters atomic.Pointer[[]dateFilter]
	buffer      *Buffer
	name        string

	// The rest is guarded by buffer.mu.
	drafts        map[draftKey]*draft
	current       *draft // the one last used, to spare the map look-up
	draftingSince time.Time
	lastUsed      int64 // a minute
	retired       bool
	// busyMarks counts the marks of busyMinute, until there are enough for a filter.
	busyMinute int64
	busyMarks  int
}

// draftKey tells an event's drafts apart. Only marks that count as made earlier than they were have a time.
type draftKey struct {
	When
	begun time.Time
}

// Seen reports that the small ID needs no mark in this minute. It takes no lock.
func (e *Event) Seen(id uint32) bool {
	f := e.filter.Load()
	return f != nil && f.has(id)
}

// SeenName is Seen for a name.
func (e *Event) SeenName(name string) bool {
	f := e.filter.Load()
	return f != nil && f.hasName(name)
}

// SeenInt is SeenName for the decimal text of an integer that is not small.
func (e *Event) SeenInt(id int64) bool {
	f := e.filter.Load()
	return f != nil && f.hasPacked(ident.PackInt(id))
}

// SeenUint is SeenInt for an unsigned integer.
func (e *Event) SeenUint(id uint64) bool {
	f := e.filter.Load()
	return f != nil && f.hasPacked(ident.PackUint(id))
}

// Mark takes a small ID into the current minute.
func (e *Event) Mark(id uint32) error {
	b := e.buffer
	b.mu.Lock()
	err := e.beginMark()
	if err == nil {
		e.addSmall(When{Minute: b.minute}, id, e.currentFilter())
	}
	b.mu.Unlock()
	return err
}

// MarkName takes a copy of a valid name into the current minute.
func (e *Event) MarkName(name string) error {
	b := e.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := e.beginMark(); err != nil {
		return err
	}
	e.add(When{Minute: b.minute}, name, e.currentFilter())
	return nil
}

// add takes any valid ID, and tells f about it unless f is nil.
func (e *Event) add(when When, id string, f *filter) {
	if small, ok := ident.Small(id); ok {
		e.addSmall(when, small, f)
		return
	}
	if f != nil && f.hasName(id) {
		return
	}
	// The caller's string may be a slice of a large request body.
	name := strings.Clone(id)
	e.draft(when).addName(name)
	if f != nil {
		f.addName(name)
	}
	e.announce(when, 0, name)
}

// addSmall is add for a small ID.
func (e *Event) addSmall(when When, id uint32, f *filter) {
	switch {
	case f == nil || !f.makeRoom(id):
		e.draft(when).addSmall(id)
	case !f.has(id):
		e.draft(when).stage(id)
		f.add(id)
	default:
		return
	}
	e.announce(when, id, "")
}

// addBackdated is add for a mark that counts as made earlier.
func (e *Event) addBackdated(key draftKey, id string) {
	if small, ok := ident.Small(id); ok {
		e.draftFor(key).addSmall(small)
		e.announce(key.When, small, "")
		return
	}
	name := strings.Clone(id)
	e.draftFor(key).addName(name)
	e.announce(key.When, 0, name)
}

// announce tells the tails of a mark, and the listener too unless it is for a date.
func (e *Event) announce(when When, small uint32, name string) {
	b := e.buffer
	if b.listener == nil && len(b.tails) == 0 {
		return
	}
	mark := Heard{
		Event: e.name, Minute: when.Minute, Dated: when.Dated, IsEarlier: when.Minute < b.minute, Small: small, Name: name,
	}
	if b.listener != nil && !when.Dated {
		b.listener(mark)
	}
	for _, tail := range b.tails {
		tail.hear(mark)
	}
}

// draft returns the draft for a minute's or a date's marks that are made now.
func (e *Event) draft(when When) *draft {
	if e.current == nil || e.current.entry.When() != when {
		e.current = e.draftFor(draftKey{When: when})
	}
	return e.current
}

// draftFor begins the draft if there is none.
func (e *Event) draftFor(key draftKey) *draft {
	if d := e.drafts[key]; d != nil {
		return d
	}
	b := e.buffer
	now := time.Now()
	if e.drafts == nil {
		e.drafts = map[draftKey]*draft{}
		e.draftingSince = now
		b.drafting = append(b.drafting, e)
	}
	d := &draft{buffer: b, entry: Entry{
		Event: e.name, Minute: key.Minute, Dated: key.Dated, Users: &ident.Users{},
		Begun: cmp.Or(key.begun, now), Backfill: b.minute-key.lastMinute() > backfillAge,
	}}
	d.settle()
	e.drafts[key] = d
	return d
}

// currentFilter returns the filter of the current minute, or nil while the
// event is too quiet or the budget too small for one.
func (e *Event) currentFilter() *filter {
	if f := e.filter.Load(); f != nil {
		return f
	}
	budget := &e.buffer.defaultBudget
	if e.name != ident.DefaultEvent {
		if e.countMark() < quietMarks {
			return nil
		}
		budget = &e.buffer.namedBudget
	}
	f := e.newFilter(budget)
	if f != nil {
		e.filter.Store(f)
	}
	return f
}

// countMark counts a mark that has found no filter, and returns how many the current minute has had.
func (e *Event) countMark() int {
	if e.busyMinute != e.buffer.minute {
		e.busyMinute = e.buffer.minute
		e.busyMarks = 0
	}
	e.busyMarks++
	return e.busyMarks
}

// newFilter returns an empty filter that lasts to the end of the minute, or nil if the budget is spent.
func (e *Event) newFilter(budget *budget) *filter {
	b := e.buffer
	if !budget.spend(filterBytes) {
		return nil
	}
	b.filtered = append(b.filtered, e)
	return &filter{budget: budget}
}

// beginMark brings the current minute up to date, and says why the event cannot take a mark, or returns nil.
func (e *Event) beginMark() error {
	if e.retired {
		return ErrRetired
	}
	e.buffer.checkClock()
	e.lastUsed = e.buffer.minute
	return e.buffer.checkRoom(e.name)
}
