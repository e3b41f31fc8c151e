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
	order list.List // of *kept, the least lately delivered first
	byKey map[recentKey]*list.Element
	bytes int64
}

type recentKey struct {
	event  string
	minute int64
}

type kept struct {
	Entry
	delivered time.Duration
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
			element = r.order.PushBack(&kept{Entry: entry.With(entry.Users.Clone())})
			r.byKey[key] = element
		} else {
			element.Value.(*kept).Users.Or(entry.Users)
			r.order.MoveToBack(element)
		}
		k := element.Value.(*kept)
		if entry.Begun.Before(k.Begun) {
			k.Begun = entry.Begun
		}
		r.bytes -= k.bytes
		k.delivered, k.bytes = r.clock, k.HeapBytes()
		r.bytes += k.bytes
	}
	for r.bytes > r.maxBytes {
		age, pushedOut = r.clock-r.remove(r.order.Front()).delivered, true
	}
	return age, pushedOut
}

// Age lets some healthy time pass.
func (r *Recent) Age(healthy time.Duration) {
	r.clock += healthy
	for r.order.Len() > 0 && r.clock-r.order.Front().Value.(*kept).delivered > r.keep {
		r.remove(r.order.Front())
	}
}

// IsEmpty reports whether there is nothing to send again.
func (r *Recent) IsEmpty() bool { return r.order.Len() == 0 }

func (r *Recent) remove(element *list.Element) *kept {
	k := r.order.Remove(element).(*kept)
	delete(r.byKey, recentKey{k.Event, k.Minute})
	r.bytes -= k.bytes
	return k
}

// Drain returns everything and forgets it.
func (r *Recent) Drain() []Entry {
	entries := r.entries()
	r.order.Init()
	r.byKey, r.bytes = map[recentKey]*list.Element{}, 0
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
			element.Value.(*kept).Entry = entry
		} else {
			r.remove(element)
		}
	}
}

func (r *Recent) entries() []Entry {
	entries := make([]Entry, 0, r.order.Len())
	for element := r.order.Front(); element != nil; element = element.Next() {
		entries = append(entries, element.Value.(*kept).Entry)
	}
	return entries
}
