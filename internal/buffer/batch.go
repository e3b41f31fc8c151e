package buffer

import (
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/fault"
)

// lockRun is how many IDs of a batch are taken before other marks get a turn.
const lockRun = 512

// Marks is valid IDs for one valid event name.
type Marks struct {
	Event string
	IDs   []string
	// Timed marks go to Minute and bypass the filter; others go to the current minute.
	Timed  bool
	Minute int64
}

// MarkAll takes all the marks or none. It checks the byte limit once, before
// the first, so a batch may pass the limit by its own size.
func (b *Buffer) MarkAll(batch []Marks) error {
	b.admitted.RLock()
	defer b.admitted.RUnlock()
	if err := b.admitAll(batch); err != nil {
		return err
	}
	for _, marks := range batch {
		event, _ := b.events.Load(marks.Event)
		for ids := range slices.Chunk(marks.IDs, lockRun) {
			event.(*Event).addRun(marks, ids)
		}
	}
	return nil
}

func (e *Event) addRun(marks Marks, ids []string) {
	b := e.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids {
		if marks.Timed {
			e.add(marks.Minute, id, nil)
		} else {
			e.add(b.minute, id, e.currentFilter())
		}
	}
}

// admitAll creates the batch's events if the whole batch can be taken.
func (b *Buffer) admitAll(batch []Marks) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var fresh map[string]struct{}
	for _, marks := range batch {
		if len(marks.IDs) == 0 {
			continue
		}
		if err := b.admit(marks.Event); err != nil {
			return err
		}
		if _, known := b.events.Load(marks.Event); known {
			continue
		}
		if fresh == nil {
			fresh = map[string]struct{}{}
		}
		if fresh[marks.Event] = struct{}{}; b.namedEvents+len(fresh) > b.maxEvents {
			return TooManyEvents(marks.Event, b.maxEvents)
		}
	}
	for name := range fresh {
		name = strings.Clone(name)
		b.events.Store(name, &Event{buffer: b, name: name})
		b.namedEvents++
	}
	return nil
}

// Event returns the part for an event, or nil before its first MarkAll. The
// default event always has one.
func (b *Buffer) Event(name string) *Event {
	if event, known := b.events.Load(name); known {
		return event.(*Event)
	}
	return nil
}

// AllowOnly refuses marks for named events outside the given set, because the
// namespace has room for no more. A nil set lifts that.
func (b *Buffer) AllowOnly(events map[string]struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onlyEvents = events
}

// TooManyEvents is the error for an event past the limit.
func TooManyEvents(event string, limit int) error {
	return fault.New(fault.ErrLimitExceeded, "event %q would pass the limit of %d named events: use an existing one, or raise --max-events", event, limit)
}
