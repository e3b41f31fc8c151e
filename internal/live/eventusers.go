package live

import (
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// eventUsers is all the users of a view, or those of one event in a view by event. The zero value is empty.
type eventUsers struct {
	// event is "" unless the view is by event.
	event string
	small userSet[uint32]
	names userSet[nameKey]
	// announced is how many users the streams have been told of. The view's lock guards it.
	announced int
}

func (u *eventUsers) size() int       { return u.small.states.size() + u.names.states.size() }
func (u *eventUsers) isSettled() bool { return u.small.isSettled() && u.names.isSettled() }

func (u *eventUsers) clear() {
	u.small.states.clear()
	u.names.states.clear()
}

func (u *eventUsers) isAnnounced(id string) bool {
	if small, ok := ident.Small(id); ok {
		return u.small.isAnnounced(small)
	}
	return u.names.isAnnounced(keyOf(id))
}

func (u *eventUsers) connect(id string) {
	if small, ok := ident.Small(id); ok {
		u.small.connect(small)
	} else {
		u.names.connect(keyOf(id))
	}
}

// push adds and removes users at once. The caller holds the view's lock.
func (u *eventUsers) push(joining, leaving []string) eventChange {
	joiningSmall, joiningNames := byKind(joining)
	leavingSmall, leavingNames := byKind(leaving)
	joinedSmall, leftSmall := u.small.push(joiningSmall, leavingSmall)
	joinedNames, leftNames := u.names.push(joiningNames, leavingNames)
	return u.count(idsOf(joinedSmall, joinedNames), idsOf(leftSmall, leftNames))
}

func byKind(ids []string) (small []uint32, names []nameKey) {
	for _, id := range ids {
		if number, ok := ident.Small(id); ok {
			small = append(small, number)
		} else {
			names = append(names, keyOf(id))
		}
	}
	return small, names
}

// count takes users who have been announced or removed into the count, and returns the change.
func (u *eventUsers) count(joined, left query.IDs) eventChange {
	u.announced += joined.Len() - left.Len()
	return eventChange{event: u.event, joined: joined, left: left, count: u.announced}
}

// pendingChange is what one poll is about to do to some users. The steps are apply, pickLeaving and commit.
type pendingChange struct {
	users    *eventUsers
	delta    query.Delta
	removals removalCheck

	joiningSmall, leavingSmall []uint32
	joiningNames, leavingNames []nameKey
}

// apply records whom the poll has found and lost.
func (c *pendingChange) apply(poll pollStart) {
	c.joiningSmall = c.users.small.applyPoll(c.delta.Removed.Small, c.delta.Added.Small, poll)
	c.joiningNames = c.users.names.applyPoll(keysOf(c.delta.Removed.Names), keysOf(c.delta.Added.Names), poll)
}

// hasLostUsers reports whether the poll lacks a user who has not expired, and was neither erased nor refused.
// Redis has then lost marks, though no receipt or journal may have shown it yet.
func (c *pendingChange) hasLostUsers(poll pollStart, from int64) bool {
	unexpired := c.delta.Unexpired
	return c.users.small.hasLostUsers(unexpired.Small, poll, from, c.removals) ||
		c.users.names.hasLostUsers(keysOf(unexpired.Names), poll, from, c.removals)
}

func (c *pendingChange) pickLeaving(inGrace bool) {
	c.leavingSmall = c.users.small.leaving(inGrace, c.removals)
	c.leavingNames = c.users.names.leaving(inGrace, c.removals)
}

// commit removes and announces the users. The caller holds the view's lock.
func (c *pendingChange) commit(poll pollStart) eventChange {
	u := c.users
	left := idsOf(u.small.remove(c.leavingSmall, poll), u.names.remove(c.leavingNames, poll))
	joined := idsOf(u.small.announce(c.joiningSmall), u.names.announce(c.joiningNames))
	return u.count(joined, left)
}
