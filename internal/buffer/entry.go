package buffer

import (
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// entryBytes is the heap of an entry apart from its users.
const entryBytes = 160

// Entry is the users marked for one event in one minute, or on one date. Once the buffer has
// handed an entry out, nobody changes its Users.
type Entry struct {
	Event  string
	Minute int64 // its start, in Unix seconds
	// Dated is set for marks that go into a day alone. Minute is then the date's midnight
	// in UTC, whatever the namespace's zone, which a process may not know yet when it marks.
	Dated bool
	Users *ident.Users
	// Begun is when, by the machine's clock, the first of these marks was
	// made. An erase applies to the marks begun before it. The marks that a
	// connection goes on making are backdated; see connection/process_erase.go.
	Begun time.Time
	// Delays is nil unless the entry was merged from several.
	Delays *Delays
	// Backfill is set for marks made well after their minute, or after their date has ended everywhere.
	Backfill bool
	// Seal numbers the sealing that the newest of these marks came from.
	Seal uint64
}

// When is the minute or the date that marks are for, as in [Entry].
type When struct {
	Minute int64
	Dated  bool
}

// When returns what the entry's marks are for.
func (e Entry) When() When { return When{e.Minute, e.Dated} }

// lastMinute returns the last minute in which such marks are made on time.
func (w When) lastMinute() int64 {
	if w.Dated {
		return calendar.Anywhere(w.Minute).End - 60
	}
	return w.Minute
}

// Date returns the date of a dated entry.
func (e Entry) Date() calendar.Date { return calendar.DateAtMidnight(e.Minute) }

// MinuteIn returns the entry's minute, or for a dated entry the first minute of its day.
func (e Entry) MinuteIn(cal calendar.Calendar) int64 {
	if e.Dated {
		return cal.StartOf(e.Date())
	}
	return e.Minute
}

// With returns the entry with only some of its users, or with a copy of them.
func (e Entry) With(users *ident.Users) Entry {
	if e.Delays != nil && users != e.Users {
		e.Delays = delaysOf(users, e.Begun, []Entry{e})
	}
	e.Users = users
	return e
}

// HeapBytes estimates the heap that the entry holds on to.
func (e Entry) HeapBytes() int64 { return entryBytes + e.Users.HeapBytes() + e.Delays.heapBytes() }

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
