package read

import (
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// usersByEvent is the users that each of a pattern's events has in one page of some sheets.
type usersByEvent map[string]bitpage.Offsets

// eventBytes is what one event of a usersByEvent takes, apart from its name and its users.
const eventBytes = 64

// add copies the name and the users, and returns by how many bytes the map has grown.
func (u usersByEvent) add(event string, users bitpage.Offsets) int64 {
	before, known := u[event]
	event = strings.Clone(event) // an assignment replaces the key too
	if !known {
		u[event] = cloneOffsets(users)
		return int64(eventBytes + len(event) + len(users))
	}
	after := before.Or(users)
	u[event] = after
	return int64(len(after) - len(before))
}

func (u usersByEvent) addSheet(sheet bitpage.Sheet, pattern string) {
	prefix := strings.TrimSuffix(pattern, "*")
	sheet.EachWith(prefix, func(event []byte, users bitpage.Offsets) { u.add(string(event), users) })
}

// eventsResult is a pattern's users in one page, as far as sheets hold them, with each event's apart.
// Queries read its map under the cache's lock.
type eventsResult struct {
	pattern *store.Source
	users   usersByEvent
	size    int64
}

func (e *eventsResult) apply(change datedChange) (grown int64, ok bool) {
	if !change.Unfolded || !change.addsTo(e.pattern) {
		return 0, true
	}
	if e.users == nil {
		e.users = usersByEvent{}
	}
	grown = e.users.add(change.Event, change.Users)
	e.size += grown
	return grown, true
}

// fill takes over the map that was read, and adds to it what the journal has brought meanwhile.
func (e *eventsResult) fill(read usersByEvent) {
	for event, users := range e.users {
		read.add(event, users)
	}
	e.users = read
	e.size = 0
	for event, users := range read {
		e.size += int64(eventBytes + len(event) + len(users))
	}
}

func (*eventsResult) settle() bool   { return false }
func (*eventsResult) forgetChanges() {} // a query may still be reading them
func (e *eventsResult) bytes() int64 { return e.size }
