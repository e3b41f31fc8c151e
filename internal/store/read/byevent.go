package read

import (
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// UsersByEvent is the users that each of a pattern's events has in one page of some sheets. No event has none.
type UsersByEvent map[string]bitpage.Offsets

// eventSet is a UsersByEvent that grows. Except by borrowSheets, it shares no memory with a sheet or a record.
// The zero value is empty.
type eventSet struct {
	users UsersByEvent
	bytes int64
	// end is past the highest user.
	end uint32
	// changes is nil until a query asks for a position in the set's log, and again once that has grown too long.
	changes  *[]string
	logBytes int64
	// counts has those that were used last first.
	counts []*maskedCounts
}

// EventLog tells which events of a page have gained users. It is valid during one visit.
// The zero value knows nothing, and stands for a page in which some users are hidden.
type EventLog struct{ set *eventSet }

// LogPosition is how far an EventLog had come. It may be kept. The zero value is in no log.
type LogPosition struct {
	changes *[]string
	length  int
}

// Position returns the end of the log.
func (l EventLog) Position() LogPosition {
	if l.set == nil {
		return LogPosition{}
	}
	if l.set.changes == nil {
		l.set.changes = new([]string)
	}
	return LogPosition{changes: l.set.changes, length: len(*l.set.changes)}
}

// Since returns, with repeats, the events that have gained users since a position. No others have changed.
// If it does not know, as after an erase or when the page has been read anew, any event may have.
func (l EventLog) Since(position LogPosition) (events []string, isKnown bool) {
	if l.set == nil || l.set.changes == nil || l.set.changes != position.changes {
		return nil, false
	}
	return (*l.set.changes)[position.length:], true
}

// log records that an event has gained users, if anybody wants to know.
func (s *eventSet) log(event string) {
	const shortLog, entryBytes = 256, 32
	switch {
	case s.changes == nil:
	case len(*s.changes) > shortLog+len(s.users): // reading every event once costs no more than that log has
		s.changes = nil
		s.bytes -= s.logBytes
		s.logBytes = 0
	default:
		*s.changes = append(*s.changes, event)
		s.bytes += int64(entryBytes + len(event))
		s.logBytes += int64(entryBytes + len(event))
	}
}

// add copies what it keeps of the name and the users.
func (s *eventSet) add(event string, users bitpage.Offsets) {
	const eventBytes = 72 // apart from its name and its users
	if users == "" {
		return
	}
	before, isKnown := s.users[event]
	after := before.Or(users)
	if len(after) == len(before) {
		return
	}
	if len(after) == len(users) { // it may be that very text
		after = cloneOffsets(after)
	}
	if s.users == nil {
		s.users = UsersByEvent{}
	}
	event = strings.Clone(event)
	s.users[event] = after // an assignment replaces the key too
	s.log(event)
	s.end = max(s.end, after.At(after.Len()-1)+1)
	s.bytes += int64(len(after) - len(before))
	if !isKnown {
		s.bytes += int64(eventBytes + len(event))
	}
}

// addSheets adds a pattern's users in some sheets.
func (s *eventSet) addSheets(sheets []bitpage.Sheet, pattern string) {
	bitpage.JoinByEvent(sheets, strings.TrimSuffix(pattern, "*"), s.add)
}

// borrowSheets is addSheets for the sheets of one bucket, and for a set that ends with its visit.
// Nearly every event then has one entry, which is neither joined to others nor copied.
func (s *eventSet) borrowSheets(sheets []bitpage.Sheet, pattern string, events int) {
	const likelyEventsInSheet = 8
	if s.users == nil && len(sheets) > 0 {
		s.users = make(UsersByEvent, min(events, likelyEventsInSheet*len(sheets)))
	}
	var names strings.Builder // one allocation for many
	for _, sheet := range sheets {
		sheet.EachWith(strings.TrimSuffix(pattern, "*"), func(name []byte, users bitpage.Offsets) {
			if users == "" {
				return
			}
			start := names.Len()
			names.Write(name)
			event := names.String()[start:]
			s.users[event] = s.users[event].Or(users)
			s.end = max(s.end, users.At(users.Len()-1)+1)
		})
	}
}

// visibleEvents is [Query.mask] for each event's users. It returns the set's own map, and its log, if nobody is hidden.
func (q *Query) visibleEvents(page bitpage.Page, set *eventSet) (UsersByEvent, EventLog, error) {
	everybody := roaring.New()
	everybody.AddRange(0, uint64(set.end))
	visible, err := q.mask(page, bitpage.Parts{everybody})
	if err != nil || visible[0].GetCardinality() == uint64(set.end) {
		return set.users, EventLog{set}, err
	}
	masked := make(UsersByEvent, len(set.users))
	for event, users := range set.users {
		if users = users.Among(visible[0]); users != "" {
			masked[event] = users
		}
	}
	return masked, EventLog{}, nil
}

// eventsResult is a pattern's users in one page, as far as sheets hold them, with each event's apart.
// Queries read its set under the cache's lock.
type eventsResult struct {
	pattern *store.Source
	set     *eventSet
}

func (e *eventsResult) apply(change datedChange) (grown int64, ok bool) {
	before := e.set.bytes
	if change.Unfolded && change.addsTo(e.pattern) {
		e.set.add(change.Event, change.Users)
	}
	return e.set.bytes - before, true
}

// fill takes over the set that was read, and adds to it what the journal has brought meanwhile.
func (e *eventsResult) fill(read *eventSet) {
	for event, users := range e.set.users {
		read.add(event, users)
	}
	e.set = read
}

func (*eventsResult) settle() bool   { return false }
func (*eventsResult) forgetChanges() {} // a query may still be reading them
func (e *eventsResult) bytes() int64 { return e.set.bytes }
