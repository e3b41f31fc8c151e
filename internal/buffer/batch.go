package buffer

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// idsPerLock is how many IDs of a batch are taken before other marks can get the lock.
const idsPerLock = 512

// Marks is valid IDs for one valid event name.
type Marks struct {
	Event string
	IDs   []string
	// Timed marks go to Minute and bypass the filter; others go to the current minute.
	Timed  bool
	Minute int64
	// Dated marks go to the date that Minute stands for, as in [Entry]. They too bypass the filter if they are timed.
	Dated bool
	// Begun, if it is set, is the earlier time at which timed marks count as made. See [Entry].
	Begun time.Time
}

// When returns what timed or dated marks are for.
func (m Marks) When() When { return When{m.Minute, m.Dated} }

// MarkAll takes all the marks or none. It checks the byte limit once, before
// the first, so a batch may pass the limit by its own size.
func (b *Buffer) MarkAll(batch []Marks) error {
	b.batches.RLock()
	defer b.batches.RUnlock()
	var few [4]*Event
	events, err := b.eventsFor(few[:0], batch)
	if err != nil {
		return err
	}
	for i, marks := range batch {
		events[i].addAll(marks)
	}
	return nil
}

// CheckRoom returns the error that MarkAll would, and takes no mark.
func (b *Buffer) CheckRoom(batch []Marks) error {
	_, err := b.eventsFor(nil, batch)
	return err
}

// MarkPartly is MarkAll, but passes over the items whose event it cannot take, and calls
// refuse for each. A buffer that is full or closed still takes none.
func (b *Buffer) MarkPartly(batch []Marks, refuse func(item int, err error)) error {
	b.batches.RLock()
	defer b.batches.RUnlock()
	events := make([]*Event, len(batch))
	for i := range batch {
		var one [1]*Event
		found, err := b.eventsFor(one[:0], batch[i:i+1])
		switch {
		case err == nil:
			events[i] = found[0]
		case errors.Is(err, fault.ErrBufferFull) || errors.Is(err, fault.ErrClosed):
			return err
		default:
			refuse(i, err)
		}
	}
	for i, marks := range batch {
		if events[i] != nil {
			events[i].addAll(marks)
		}
	}
	return nil
}

// eventsFor appends the event of each of the marks, and creates those that are new.
// If any of the batch cannot be taken, it fails and creates none.
func (b *Buffer) eventsFor(events []*Event, batch []Marks) ([]*Event, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readClock()
	var fresh map[string]struct{}
	for _, marks := range batch {
		if len(marks.IDs) == 0 {
			continue
		}
		if err := b.checkRoom(marks.Event); err != nil {
			return nil, err
		}
		if event := b.Event(marks.Event); event != nil {
			event.lastUsed = b.minute
			continue
		}
		if fresh == nil {
			fresh = map[string]struct{}{}
		}
		fresh[marks.Event] = struct{}{}
		if b.namedEvents+len(fresh) > b.maxEvents {
			return nil, TooManyEvents(marks.Event, b.maxEvents)
		}
	}
	for name := range fresh {
		name = strings.Clone(name)
		b.events.Store(name, &Event{buffer: b, name: name, lastUsed: b.minute})
		b.namedEvents++
	}
	for _, marks := range batch {
		events = append(events, b.Event(marks.Event))
	}
	return events, nil
}

// addAll takes the IDs, a few at a time. Without any, the event may be nil.
func (e *Event) addAll(marks Marks) {
	for ids := range slices.Chunk(marks.IDs, idsPerLock) {
		e.addSome(marks, ids)
	}
}

func (e *Event) addSome(marks Marks, ids []string) {
	b := e.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids {
		switch {
		case !marks.Timed && marks.Dated:
			e.add(marks.When(), id, e.currentFilterOn(marks.Minute))
		case !marks.Timed:
			e.add(When{Minute: b.minute}, id, e.currentFilter())
		case marks.Begun.IsZero():
			e.add(marks.When(), id, nil)
		default:
			e.addBackdated(draftKey{marks.When(), marks.Begun}, id)
		}
	}
}
