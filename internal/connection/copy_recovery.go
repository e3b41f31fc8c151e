package connection

import (
	"cmp"
	"math"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// erasuresInterval is how often the erase log is read in a recovery.
const erasuresInterval = time.Second

// doubtedLeave is the load of a user who has left in a recovery. No event reaches it, so they are absent.
const doubtedLeave = math.MaxUint32

// recovery is the time after Redis has lost connections, in which their holders send them again.
// Users who are absent stay meanwhile, unless they have been erased.
// Like the leases, it goes by the machine's clock.
type recovery struct {
	until time.Time // zero if there is none
	// since is the last time before it at which the copy was current. An earlier erase explains no absence.
	since time.Time
	// doubtsLeavesUntil is set once the copy has seen the loss in the stream. Redis may then announce the leave of
	// a user whom a second holder has yet to send again. It bounds the delay of leaves when fault follows fault.
	doubtsLeavesUntil time.Time
	// events have absent users.
	events map[*eventCopy]struct{}

	// Only the erase log tells which of the absent users have been erased.
	erasures       store.Erasures
	erasuresReadAt time.Time
}

func (r *recovery) isOn() bool { return !r.until.IsZero() }

func (c *Copy) needsErasures() bool {
	mayHaveAbsent := len(c.recovery.events) > 0 || len(c.reloading) > 0
	return c.recovery.isOn() && mayHaveAbsent && time.Since(c.recovery.erasuresReadAt) >= erasuresInterval
}

// extendRecovery gives the holders a lease from a loss that happened so long ago.
func (c *Copy) extendRecovery(ago time.Duration) {
	until := time.Now().Add(c.config.Lease - ago)
	if ago >= c.config.Lease || until.Before(c.recovery.until) {
		return
	}
	if !c.recovery.isOn() {
		c.recovery = recovery{since: cmp.Or(c.position.reachedAt, time.Now()), events: map[*eventCopy]struct{}{}}
	}
	c.recovery.until = until
}

// leave takes in a leave of the stream, which in a recovery may only make the user absent.
func (c *Copy) leave(e *eventCopy, id string) {
	before, _ := e.users.get(id)
	if before.load == 0 || !time.Now().Before(c.recovery.doubtsLeavesUntil) {
		c.setStored(e, id, false)
		c.removeIfEmpty(e)
		return
	}
	if before.load == e.load {
		e.stored--
	}
	c.setPresence(e, id, before, presence{load: doubtedLeave, isOwn: before.isOwn})
	c.recovery.events[e] = struct{}{}
}

// removeAbsent takes out of a loaded event the users whom Redis no longer has, but for those whom a recovery keeps.
func (c *Copy) removeAbsent(e *eventCopy) {
	var absent []string
	if e.users.len() > e.stored {
		absent = e.users.where(func(p presence) bool { return p.load != 0 && p.load != e.load })
	}
	delete(c.recovery.events, e)
	for _, id := range absent {
		isErased := c.recovery.erasures.Any() && c.recovery.erasures.Has(e.name, id, c.recovery.since)
		if c.recovery.isOn() && !isErased {
			c.recovery.events[e] = struct{}{}
		} else {
			c.setStored(e, id, false)
		}
	}
	c.removeIfEmpty(e)
}

// advanceRecovery follows a round that has reached the end of the stream.
func (c *Copy) advanceRecovery(r readReply) {
	events := c.recovery.events
	switch {
	case !c.recovery.isOn():
		return
	case r.began.After(c.recovery.until):
		c.recovery = recovery{}
	case r.erasures.Any():
		c.recovery.erasures = r.erasures
		c.recovery.events = map[*eventCopy]struct{}{}
	default:
		return
	}
	for e := range events {
		if !e.isLoading() {
			c.removeAbsent(e)
		}
	}
}
