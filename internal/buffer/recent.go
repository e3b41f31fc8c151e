package buffer

import (
	"container/list"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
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
	// scrubbedAt is when the process last heard of an erase.
	scrubbedAt time.Time
}

type recentKey struct {
	event string
	when  When
	// begun is the minute in which marks for a date were made. A date gets marks for
	// 50 hours, and as one entry they would never grow old.
	begun int64
	// hasDelays is set for marks that may have an erase between them. Those are merged like pending
	// ones, in case they come back through a spool and meet that erase again. The others share one time.
	hasDelays bool
}

func recentKeyOf(entry Entry, hasDelays bool) recentKey {
	key := recentKey{event: entry.Event, when: entry.When(), hasDelays: hasDelays}
	if entry.Dated {
		key.begun = calendar.MinuteOf(entry.Begun)
	}
	return key
}

// recentEntry is all that was lately delivered under one key.
type recentEntry struct {
	key       recentKey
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
		if !entry.Backfill {
			hasDelays := entry.Delays != nil || entry.Begun.Before(r.scrubbedAt)
			r.add(recentKeyOf(entry, hasDelays), entry, r.clock)
		}
	}
	for r.bytes > r.maxBytes {
		oldest := r.remove(r.order.Front())
		age = r.clock - oldest.delivered
		pushedOut = true
	}
	return age, pushedOut
}

func (r *Recent) add(key recentKey, entry Entry, delivered time.Duration) {
	element := r.byKey[key]
	if element == nil {
		element = r.order.PushBack(&recentEntry{key: key})
		r.byKey[key] = element
	}
	r.order.MoveToBack(element)
	kept := element.Value.(*recentEntry)
	switch {
	case kept.entry.Users == nil && key.hasDelays:
		kept.entry = entry
	case kept.entry.Users == nil:
		kept.entry = entry.With(entry.Users.Clone())
	case key.hasDelays:
		kept.entry = merge(kept.entry, entry)
	default:
		kept.entry.Users.Or(entry.Users)
		kept.entry.Begun = FirstBegun([]Entry{entry}, kept.entry.Begun)
	}
	r.bytes -= kept.bytes
	kept.delivered = delivered
	kept.bytes = kept.entry.HeapBytes()
	r.bytes += kept.bytes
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
	delete(r.byKey, kept.key)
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
	r.scrubbedAt = time.Now()
	var all []*recentEntry
	for !r.IsEmpty() {
		all = append(all, r.remove(r.order.Front()))
	}
	for _, kept := range all {
		r.add(recentKeyOf(kept.entry, true), kept.entry, kept.delivered)
	}
	left := map[recentKey]Entry{}
	for _, entry := range scrub(r.entries()) {
		left[recentKeyOf(entry, true)] = entry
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
