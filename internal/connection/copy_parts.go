package connection

import (
	"iter"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
)

// Three jobs take as long as a selection is large: adding this process's own pairs to it, making a pattern's
// union, and telling a new follower of everybody. Each is done in parts, between which the lock is
// released and a round is run. So no other view or question waits for a million users.

const (
	// partSize is the most users in one part.
	partSize = 5000
	// partsInRound limits the work of a round to that of so many full parts.
	partsInRound = 4
)

// doParts does the next part of some selections' jobs, and asks for another round if any may be left.
func (c *Copy) doParts(current *round) {
	budget := partsInRound * c.partSize
	for s := range c.due {
		if budget <= 0 {
			c.wantRound()
			return
		}
		// Followers come first, while they have been told of every change.
		if current.reachedEnd && s.isLoaded() {
			budget -= c.tellParts(s)
		}
		added := c.addOwnPart(s) + c.addUnionPart(s)
		budget -= added
		switch {
		case added > 0 || s.hasPartialFollower():
			c.wantRound()
		case len(s.waiting) == 0 && s.changes == nil && !s.hasFailed:
			delete(c.due, s)
		}
	}
}

func (s *selection) hasPartialFollower() bool {
	for f := range s.started {
		if !f.hasEverybody {
			return true
		}
	}
	return false
}

// addOwnPart adds some of the pairs that this process held when the selection began, and returns how many.
func (c *Copy) addOwnPart(s *selection) int {
	part := s.ownToAdd[:min(len(s.ownToAdd), c.partSize)]
	s.ownToAdd = s.ownToAdd[len(part):]
	if len(s.ownToAdd) == 0 {
		s.ownToAdd = nil
	}
	for _, pair := range part {
		if c.config.Own.Holds(pair) { // if it goes after this, noteOwn hears of it
			c.setOwn(pair, true)
		}
	}
	return len(part)
}

// union is the users of all a pattern's events.
type union struct {
	// users has the number of each user's events.
	users userTree[int32]
	// Until it is complete, it counts only the pairs up to last, in the order of pairsAfter.
	isComplete bool
	last       Pair
}

func (u *union) counts(pair Pair) bool {
	if u.isComplete || pair.Event < u.last.Event {
		return true
	}
	return pair.Event == u.last.Event && !comesAfter(pair.User, u.last.User)
}

// needUnion has the copy keep the union of a pattern's users from now on.
func (c *Copy) needUnion(s *selection) {
	if s.union != nil || !ident.IsPattern(s.selector) {
		return
	}
	s.union = &union{}
	c.addUnionPart(s)
	if !s.union.isComplete {
		c.due[s] = struct{}{}
	}
}

// addUnionPart returns how many pairs it has added.
func (c *Copy) addUnionPart(s *selection) (added int) {
	if s.union == nil || s.union.isComplete {
		return 0
	}
	for pair := range c.pairsAfter(s.selector, s.union.last) {
		if added == c.partSize {
			return added
		}
		c.addToUnion(s, pair.User, 1)
		s.union.last = pair
		added++
	}
	s.union.isComplete = true
	return added
}

// tellParts gives the next part to each follower that lacks some users, and returns the size of that work.
func (c *Copy) tellParts(s *selection) (size int) {
	for f := range s.started {
		if f.hasEverybody {
			continue
		}
		changes, users := c.nextPart(s, f)
		c.tell(s, f, changes)
		size += emptySize + users
	}
	return size
}

// nextPart returns the users after those whom a follower has had, and moves it on.
func (c *Copy) nextPart(s *selection, f *follower) (changes []Change, users int) {
	for pair := range c.pairsFor(s, f) {
		if users == c.partSize {
			return changes, users
		}
		if len(changes) == 0 || pair.Event != f.last.Event {
			changes = append(changes, Change{Event: pair.Event})
		}
		change := &changes[len(changes)-1]
		change.Joined = append(change.Joined, pair.User)
		f.last = pair
		users++
	}
	f.hasEverybody = true
	return changes, users
}

// pairsFor yields the pairs that a follower has yet to get. For a union, their event is the selector.
func (c *Copy) pairsFor(s *selection, f *follower) iter.Seq[Pair] {
	if f.detail == ByEvent {
		return c.pairsAfter(s.selector, f.last)
	}
	return func(yield func(Pair) bool) {
		if f.detail == CountOnly {
			return
		}
		for id := range c.usersOf(s).after(f.last.User) {
			if !yield(Pair{Event: s.selector, User: id}) {
				return
			}
		}
	}
}

// pairsAfter yields the selector's pairs that follow one, or all of them for the zero Pair, by event and then by user.
func (c *Copy) pairsAfter(selector string, last Pair) iter.Seq[Pair] {
	return func(yield func(Pair) bool) {
		first := max(strings.TrimSuffix(selector, "*"), last.Event)
		c.events.Ascend(first, func(name string, e *eventCopy) bool {
			if !ident.Selects(selector, name) {
				return false
			}
			lastUser := ""
			if name == last.Event {
				lastUser = last.User
			}
			for id := range e.users.after(lastUser) {
				if !yield(Pair{Event: name, User: id}) {
					return false
				}
			}
			return true
		})
	}
}
