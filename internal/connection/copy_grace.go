package connection

import (
	"cmp"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// erasuresInterval is how often the erase log is read in a grace period.
const erasuresInterval = time.Second

// gracePeriod is the time after Redis has lost connections, in which their holders send them again.
// Users who are merely absent stay meanwhile. Those who leave or are erased go all the same.
// Like the leases, it goes by the machine's clock.
type gracePeriod struct {
	until time.Time // zero if there is none
	// since is the last time before it at which the copy was current. An earlier erase explains no absence.
	since time.Time
	// events have absent users.
	events map[*eventCopy]struct{}

	// Redis records no leave for an erased user whom it has lost, so only the erase log tells of those.
	erasures       store.Erasures
	erasuresReadAt time.Time
}

func (g *gracePeriod) isOn() bool { return !g.until.IsZero() }

func (c *Copy) needsErasures() bool {
	mayHaveAbsent := len(c.grace.events) > 0 || len(c.reloading) > 0
	return c.grace.isOn() && mayHaveAbsent && time.Since(c.grace.erasuresReadAt) >= erasuresInterval
}

// extendGrace gives the holders a lease from a loss that happened so long ago.
func (c *Copy) extendGrace(ago time.Duration) {
	until := time.Now().Add(c.config.Lease - ago)
	if ago >= c.config.Lease || until.Before(c.grace.until) {
		return
	}
	if !c.grace.isOn() {
		c.grace = gracePeriod{since: cmp.Or(c.position.reachedAt, time.Now()), events: map[*eventCopy]struct{}{}}
	}
	c.grace.until = until
}

// removeAbsent takes out of a loaded event the users whom Redis no longer has, but for those whom a grace period keeps.
func (c *Copy) removeAbsent(e *eventCopy) {
	var absent []string
	if e.users.len() > e.stored {
		absent = e.users.where(func(p presence) bool { return p.load != 0 && p.load != e.load })
	}
	delete(c.grace.events, e)
	for _, id := range absent {
		isErased := c.grace.erasures.Any() && c.grace.erasures.Has(e.name, id, c.grace.since)
		if c.grace.isOn() && !isErased {
			c.grace.events[e] = struct{}{}
		} else {
			c.setStored(e, id, false)
		}
	}
	c.removeIfEmpty(e)
}

// advanceGrace follows a round that has reached the end of the stream.
func (c *Copy) advanceGrace(r readReply) {
	events := c.grace.events
	switch {
	case !c.grace.isOn():
		return
	case r.began.After(c.grace.until):
		c.grace = gracePeriod{}
	case r.erasures.Any():
		c.grace.erasures = r.erasures
		c.grace.events = map[*eventCopy]struct{}{}
	default:
		return
	}
	for e := range events {
		if !e.isLoading() {
			c.removeAbsent(e)
		}
	}
}
