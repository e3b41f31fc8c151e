package connection

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	// maxSize limits a copy's memory. A user counts once for each event and each union that has them.
	maxSize = 5_000_000
	// emptySize is what an event or a selection counts for without any user.
	emptySize = 4
)

// selection is an event or a pattern that the copy has been asked about.
type selection struct {
	selector string
	// union is nil for an event, and for a pattern until a question needs it.
	union *union
	// ownToAdd has pairs that this process held when the selection began, and that the copy may still lack.
	ownToAdd []Pair

	// isListing is set until all of a pattern's events are known. lastListed is the last that has been read.
	isListing  bool
	lastListed string
	loading    int // how many of its events are being loaded
	wasLoaded  bool

	users    int // questions under way, and followers
	lastUsed time.Time
	// err is why the selection has been ended.
	err error

	following
}

func (s *selection) isLoaded() bool { return !s.isListing && s.loading == 0 && len(s.ownToAdd) == 0 }

// hasAllUsers is isLoaded for a caller who needs each user once, and has called needUnion.
func (s *selection) hasAllUsers() bool { return s.isLoaded() && (s.union == nil || s.union.isComplete) }

// eventCopy is the users of one event that some selection selects.
type eventCopy struct {
	name  string
	users userTree[presence]

	// load numbers the loads of the event from 1. stored counts the users whom Redis is known to have in this one.
	load   uint32
	stored int
	// cursor is where the scan goes on, or "" if the event has been loaded.
	cursor string
}

func (e *eventCopy) isLoading() bool { return e.cursor != "" }

// presence is why a user is in an event. With the zero value they are not.
type presence struct {
	// load is the event's load in which Redis last had the user, or 0 if they have left since.
	// A user of an earlier load is absent: they stay until this one is complete, or the recovery is over.
	load uint32
	// isOwn is set while this process holds the pair.
	isOwn bool
}

// use returns the selector's selection, which stays until the caller has called done.
func (c *Copy) use(selector string) *selection {
	s := c.selections[selector]
	if s == nil {
		s = c.addSelection(strings.Clone(selector))
	}
	s.users++
	return s
}

func (s *selection) done() {
	s.users--
	s.lastUsed = time.Now()
}

func (c *Copy) addSelection(selector string) *selection {
	s := &selection{selector: selector}
	for e := range c.eventsOf(selector) {
		if e.isLoading() {
			s.loading++
		}
	}
	c.selections[selector] = s
	c.size += emptySize
	c.ownMu.Lock()
	c.index.Set(selector, s)
	c.ownMu.Unlock()

	if ident.IsPattern(selector) {
		c.startListing(s)
	} else {
		c.event(selector)
	}

	// The index has come first, so that no change falls between these pairs and what noteOwn records.
	c.config.Own.Each(selector, func(pair Pair) { s.ownToAdd = append(s.ownToAdd, pair) })
	c.addOwnPart(s)
	if len(s.ownToAdd) > 0 {
		c.due[s] = struct{}{}
	}
	return s
}

func (c *Copy) startListing(s *selection) {
	if !s.isListing {
		c.toList = append(c.toList, s)
	}
	s.isListing = true
	s.lastListed = ""
}

// eventsOf yields the selector's events that the copy has. No event may be added or removed meanwhile.
func (c *Copy) eventsOf(selector string) iter.Seq[*eventCopy] {
	return func(yield func(*eventCopy) bool) {
		c.events.Ascend(strings.TrimSuffix(selector, "*"), func(name string, e *eventCopy) bool {
			return ident.Selects(selector, name) && yield(e)
		})
	}
}

// event returns an event, which it adds if need be, or nil if nothing selects it.
func (c *Copy) event(name string) *eventCopy {
	if !c.index.Selects(name) {
		return nil
	}
	if e, found := c.events.Get(name); found {
		return e
	}
	e := &eventCopy{name: strings.Clone(name), load: 1}
	c.events.Set(e.name, e)
	c.size += emptySize
	for s := range c.index.Selecting(name) {
		if ident.IsPattern(s.selector) && !s.isListing {
			return e // the pattern would have had the event if Redis had anybody in it
		}
	}
	c.startLoading(e)
	return e
}

// startLoading makes all the event's users absent, until Redis is found to have them.
func (c *Copy) startLoading(e *eventCopy) {
	if !e.isLoading() {
		c.toLoad = append(c.toLoad, e)
		c.countLoading(e, 1)
	}
	e.load++
	e.stored = 0
	e.cursor = "0"
}

func (c *Copy) countLoading(e *eventCopy, change int) {
	for s := range c.index.Selecting(e.name) {
		s.loading += change
	}
}

// setStored records whether Redis has a user.
func (c *Copy) setStored(e *eventCopy, id string, isStored bool) {
	before, _ := e.users.get(id)
	after := presence{isOwn: before.isOwn}
	if before.load == e.load {
		e.stored--
	}
	if isStored {
		after.load = e.load
		e.stored++
	}
	c.setPresence(e, id, before, after)
}

func (c *Copy) setOwn(pair Pair, isHeld bool) {
	e := c.event(pair.Event)
	if e == nil {
		return
	}
	before, _ := e.users.get(pair.User)
	c.setPresence(e, pair.User, before, presence{load: before.load, isOwn: isHeld})
	c.removeIfEmpty(e)
}

// setPresence is where every user joins and leaves an event, and the unions that it is in.
func (c *Copy) setPresence(e *eventCopy, id string, before, after presence) {
	if before == after {
		return
	}
	id = strings.Clone(id) // or it would keep a whole reply in memory
	var change int32
	switch none := (presence{}); {
	case after == none:
		e.users.delete(id)
		change = -1
	case before == none:
		e.users.set(id, after)
		change = 1
	default:
		e.users.set(id, after)
		return
	}
	c.size += int(change)
	pair := Pair{Event: e.name, User: id}
	for s := range c.index.Selecting(e.name) {
		c.noteChange(s, pair, change > 0)
		if s.union != nil && s.union.counts(pair) && c.addToUnion(s, id, change) {
			c.noteChange(s, Pair{Event: s.selector, User: id}, change > 0)
		}
	}
}

// addToUnion changes the number of a user's events, and reports whether they have joined or left the union.
func (c *Copy) addToUnion(s *selection, id string, change int32) (isNews bool) {
	before, _ := s.union.users.get(id)
	after := before + change
	if after == 0 {
		s.union.users.delete(id)
	} else {
		s.union.users.set(id, after)
	}
	if before != 0 && after != 0 {
		return false
	}
	c.size += int(change)
	return true
}

// usersOf returns the selection's users, each once. For a pattern, the caller has called needUnion.
func (c *Copy) usersOf(s *selection) userList {
	if ident.IsPattern(s.selector) {
		return &s.union.users
	}
	return &c.event(s.selector).users
}

// removeIfEmpty keeps a pattern from collecting every event that ever had a user.
func (c *Copy) removeIfEmpty(e *eventCopy) {
	if e.users.len() == 0 && !e.isLoading() && c.selections[e.name] == nil {
		c.removeEvent(e)
	}
}

func (c *Copy) removeEvent(e *eventCopy) {
	c.events.Delete(e.name)
	c.size -= emptySize + e.users.len()
	delete(c.recovery.events, e)
	e.cursor = "" // for a round that is under way, and for toLoad
}

// release forgets a selection, and the events that no other one selects.
func (c *Copy) release(s *selection) {
	c.ownMu.Lock()
	c.applyOwnChanges() // or they could be taken for news by a later selection of the same events
	c.index.Delete(s.selector)
	c.ownMu.Unlock()

	delete(c.selections, s.selector)
	delete(c.due, s)
	s.isListing = false
	c.size -= emptySize
	if s.union != nil {
		c.size -= s.union.users.len()
	}
	for _, e := range slices.Collect(c.eventsOf(s.selector)) {
		if c.index.Selects(e.name) {
			c.removeIfEmpty(e)
		} else {
			c.removeEvent(e)
		}
	}
}

// releaseUnused releases the selections that nobody has used for so long.
func (c *Copy) releaseUnused(idle time.Duration) {
	for _, s := range c.selections {
		if s.users == 0 && time.Since(s.lastUsed) >= idle {
			c.release(s)
		}
	}
	c.pruneQueues()
	if len(c.selections) == 0 {
		c.position = position{} // the changes until the next question concern nobody
	}
}

// pruneQueues takes out what has been loaded or released.
func (c *Copy) pruneQueues() {
	c.toList = slices.DeleteFunc(c.toList, func(s *selection) bool { return !s.isListing })
	c.toLoad = slices.DeleteFunc(c.toLoad, func(e *eventCopy) bool { return !e.isLoading() })
	c.reloading = slices.DeleteFunc(c.reloading, func(s *selection) bool { return s.isLoaded() || c.selections[s.selector] != s })
}

// keepWithinLimit makes room at the cost of unused selections, then of new ones, and only then of
// those that have been answered before. Among either of the last two kinds the largest go first.
func (c *Copy) keepWithinLimit() {
	if c.size <= c.maxSize {
		return
	}
	c.releaseUnused(0)
	var fresh, established []*selection
	sizes := map[*selection]int{}
	for _, s := range c.selections {
		for e := range c.eventsOf(s.selector) {
			sizes[s] += e.users.len()
		}
		if s.wasLoaded {
			established = append(established, s)
		} else {
			fresh = append(fresh, s)
		}
	}
	for _, kind := range [][]*selection{fresh, established} {
		slices.SortFunc(kind, func(a, b *selection) int { return sizes[b] - sizes[a] })
		for _, s := range kind {
			if c.size > c.maxSize {
				c.refuse(s)
			}
		}
	}
	c.pruneQueues()
}

func (c *Copy) refuse(s *selection) {
	c.end(s, fault.New(fault.ErrLimitExceeded,
		"with event %q this process would keep over %d connected users in memory: ask about fewer or smaller events",
		s.selector, c.maxSize))
}
