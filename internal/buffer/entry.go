package buffer

import (
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

// entryBytes is the heap of an entry apart from its users.
const entryBytes = 160

// Entry is the users marked for one event in one minute. Once the buffer has
// handed an entry out, nobody changes its Users.
type Entry struct {
	Event  string
	Minute int64 // its start, in Unix seconds
	Users  *ident.Users
	// Begun is when, by the machine's clock, the first of these marks was
	// made. An erase applies to the entries begun before it.
	Begun time.Time
	// Backfill is set for marks made well after their minute.
	Backfill bool
	// Seal numbers the sealing that the newest of these marks came from.
	Seal uint64
}

// With returns the entry with other users.
func (e Entry) With(users *ident.Users) Entry {
	e.Users = users
	return e
}

// HeapBytes estimates the heap that the entry holds on to.
func (e Entry) HeapBytes() int64 { return entryBytes + e.Users.HeapBytes() }

// FirstBegun returns when the earliest of the entries was begun, or latest if none was before that.
func FirstBegun(entries []Entry, latest time.Time) time.Time {
	for _, entry := range entries {
		if entry.Begun.Before(latest) {
			latest = entry.Begun
		}
	}
	return latest
}

// Amount is an amount of marks. A user counts once per entry.
type Amount struct {
	Marks int
	Bytes int64
}

// Weigh returns the load of the entries.
func Weigh(entries []Entry) Amount {
	var load Amount
	for _, entry := range entries {
		load.Marks += entry.Users.Len()
		load.Bytes += entry.HeapBytes()
	}
	return load
}

func (l *Amount) add(other Amount) {
	l.Marks += other.Marks
	l.Bytes += other.Bytes
}

func (l *Amount) subtract(other Amount) { l.add(Amount{-other.Marks, -other.Bytes}) }

// Compact merges entries of the same event and minute, so that an outage
// costs memory by the minute and not by the flush. Entries begun in different
// minutes stay apart, or an erase would take marks made long after it.
func Compact(entries []Entry) []Entry {
	type key struct {
		event         string
		minute, begun int64
		backfill      bool
	}
	type target struct {
		index  int
		cloned bool
	}
	var merged []Entry
	targets := make(map[key]target, len(entries))
	for _, entry := range entries {
		k := key{entry.Event, entry.Minute, entry.Begun.Unix() / 60, entry.Backfill}
		t, found := targets[k]
		if !found {
			targets[k] = target{index: len(merged)}
			merged = append(merged, entry)
			continue
		}
		into := &merged[t.index]
		if !t.cloned {
			into.Users = into.Users.Clone()
			targets[k] = target{index: t.index, cloned: true}
		}
		into.Users.Or(entry.Users)
		into.Seal = max(into.Seal, entry.Seal)
		if entry.Begun.Before(into.Begun) {
			into.Begun = entry.Begun
		}
	}
	return merged
}
