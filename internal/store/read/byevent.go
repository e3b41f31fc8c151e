package read

import (
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// UsersByEvent is the users that each of a pattern's events has in one page of some sheets. No event has none.
type UsersByEvent map[string]bitpage.Offsets

// eventSet is a UsersByEvent that grows. It shares no memory with a sheet or a record. The zero value is empty.
type eventSet struct {
	users UsersByEvent
	bytes int64
	// end is past the highest user.
	end uint32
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
	s.users[strings.Clone(event)] = after // an assignment replaces the key too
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

// visibleEvents is [Query.mask] for each event's users. It returns the set's own map if nobody is hidden.
func (q *Query) visibleEvents(page bitpage.Page, set *eventSet) (UsersByEvent, error) {
	everybody := roaring.New()
	everybody.AddRange(0, uint64(set.end))
	visible, err := q.mask(page, bitpage.Parts{everybody})
	if err != nil || visible[0].GetCardinality() == uint64(set.end) {
		return set.users, err
	}
	masked := make(UsersByEvent, len(set.users))
	for event, users := range set.users {
		if users = users.Among(visible[0]); users != "" {
			masked[event] = users
		}
	}
	return masked, nil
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
