package connection

import "time"

// Detail is how much a [Receiver] is told.
type Detail int

// The details.
const (
	CountOnly Detail = iota // only the number of users
	Union                   // who joins and leaves the selector's events as a whole, with each user once
	ByEvent                 // who joins and leaves each of those events
)

// Receiver is told who is connected to an event, or to the events of a pattern.
// Its methods must not block, nor call any method of the copy but AsOf.
type Receiver interface {
	// Connected reports a connection of this process at once. Unless the user was there already, the next update
	// has them too, in Joined or in Left. It may run beside Receive, but not beside one that has users in Left.
	Connected(event, id string)
	// Receive is called only when there is something to tell, and never beside another Receive.
	Receive(Update)
}

// Update is what has changed since the last good update. The first good ones have everybody in Joined.
type Update struct {
	// Changes has at most one item for Union, and one for each event that has changed for ByEvent.
	// Receivers share it, so they must not change it.
	Changes []Change
	// IsPartial is set while some who were there at the start are still to come. Until the first
	// update without it, a user may join twice, or leave without having joined.
	IsPartial bool
	// Users counts each user once. It is 0 for ByEvent.
	Users int
	AsOf  time.Time
	// Err is set, and nothing else, for the first failure in a row. The next good update may be empty.
	// No update follows fault.ErrLimitExceeded or fault.ErrClosed.
	Err error
}

// Change is who has joined and left an event, or for Union all that the selector selects.
// Left may have users who came and went since the last update.
type Change struct {
	Event        string
	Joined, Left []string
}
