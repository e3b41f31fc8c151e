package buffer

import (
	"errors"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// idleSeconds is how long a named event can go without a mark before it is retired. Otherwise
// an app whose event names change over time would run into the limit by uptime alone.
const idleSeconds = 60 * 60

// ErrRetired says that an Event has been dropped, or idle for long, and is no longer
// part of the buffer. MarkAll makes a new one.
var ErrRetired = errors.New("the event has been retired")

func (b *Buffer) retireIdleEvents() {
	if b.minute-b.lastRetiring < idleSeconds {
		return
	}
	if !b.batches.TryLock() { // a batch that is under way is still using its events
		return
	}
	defer b.batches.Unlock()
	b.lastRetiring = b.minute
	for _, value := range b.events.Range {
		if event := value.(*Event); b.minute-event.lastUsed >= idleSeconds {
			b.retire(event)
		}
	}
}

// Retire stops counting some dropped events toward the limit, unless they have new marks.
func (b *Buffer) Retire(names []string) {
	if len(names) == 0 {
		return
	}
	b.batches.Lock()
	defer b.batches.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		if event := b.Event(name); event != nil {
			b.retire(event)
		}
	}
}

func (b *Buffer) retire(event *Event) {
	if event.name != ident.DefaultEvent && event.drafts == nil {
		event.retired = true
		b.events.Delete(event.name)
		b.namedEvents--
	}
}

// Event returns the part for an event, or nil until MarkAll has made one.
// The default event always has one.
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
	return fault.New(fault.ErrLimitExceeded, "event %q would pass the limit of %d named events: "+
		"use an existing one, drop one that is not needed, or raise --max-events", event, limit)
}
