package buffer

import (
	"container/list"
	"time"
)

// Recent keeps what was delivered lately, to be sent again if Redis loses it.
// It is not safe for concurrent use.
type Recent struct {
	keep     time.Duration
	maxBytes int64

	// clock runs only while Redis is healthy, so an outage expires nothing.
	clock time.Duration
	order list.List // of *recentEntry, in order of their latest delivery
	byKey map[recentKey]*list.Element
	bytes int64
}

type recentKey struct {
	event  string
	minute int64
}

// recentEntry is all that was lately delivered for one event and minute.
type recentEntry struct {
	entry     Entry
	delivered time.Duration // by Recent.clock
	bytes     int64
}

// NewRecent keeps marks for the given healthy time, within maxBytes.
func NewRecent(keep time.Duration, maxBytes int64) *Recent {
	return &Recent{keep: keep, maxBytes: maxBytes, byKey: map[recentKey]*list.Element{}}
}

// Add remembers delivered entries, except back-fills. If that pushes others
// out, it returns how long ago the newest of those was delivered.
func (r *Recent) Add(entries []Entry) (age time.Duration, pushedOut bool) {
	for _, entry := range entries {
		if entry.Backfill {
			continue
		}
		key := recentKey{entry.Event, entry.Minute}
		element := r.byKey[key]
		if element == nil {
			element = r.order.PushBack(&recentEntry{entry: entry.With(entry.Users.Clone())})
			r.byKey[key] = element
		} else {
			element.Value.(*recentEntry).entry.Users.Or(entry.Users)
			r.order.MoveToBack(element)
		}
		kept := element.Value.(*recentEntry)
		if entry.Begun.Before(kept.entry.Begun) {
			kept.entry.Begun = entry.Begun
		}
		r.bytes -= kept.bytes
		kept.delivered = r.clock
		kept.bytes = kept.entry.HeapBytes()
		r.bytes += kept.bytes
	}
	for r.bytes > r.maxBytes {
		oldest := r.remove(r.order.Front())
		age = r.clock - oldest.delivered
		pushedOut = true
	}
	return age, pushedOut
}

// Age lets some healthy time pass.
func (r *Recent) Age(healthy time.Duration) {
	r.clock += healthy
	for r.order.Len() > 0 && r.clock-r.order.Front().Value.(*recentEntry).delivered > r.keep {
		r.remove(r.order.Front())
	}
}

// IsEmpty reports whether there is nothing to send again.
func (r *Recent) IsEmpty() bool { return r.order.Len() == 0 }

func (r *Recent) remove(element *list.Element) *recentEntry {
	kept := r.order.Remove(element).(*recentEntry)
	delete(r.byKey, recentKey{kept.entry.Event, kept.entry.Minute})
	r.bytes -= kept.bytes
	return kept
}

// Drain returns everything and forgets it.
func (r *Recent) Drain() []Entry {
	entries := r.entries()
	r.order.Init()
	r.byKey = map[recentKey]*list.Element{}
	r.bytes = 0
	return entries
}

// Scrub replaces the users with what scrub leaves of them.
func (r *Recent) Scrub(scrub func([]Entry) []Entry) {
	left := map[recentKey]Entry{}
	for _, entry := range scrub(r.entries()) {
		left[recentKey{entry.Event, entry.Minute}] = entry
	}
	for key, element := range r.byKey {
		if entry, remains := left[key]; remains {
			element.Value.(*recentEntry).entry = entry
		} else {
			r.remove(element)
		}
	}
}

func (r *Recent) entries() []Entry {
	entries := make([]Entry, 0, r.order.Len())
	for element := r.order.Front(); element != nil; element = element.Next() {
		entries = append(entries, element.Value.(*recentEntry).entry)
	}
	return entries
}
