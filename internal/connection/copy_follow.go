package connection

import (
	"sync"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// follower is a receiver of one selection's updates.
type follower struct {
	receiver Receiver
	detail   Detail
	// firstRound is the first round to begin after the follower came.
	firstRound int
	// hasFailure is set while the last thing that it was told is a failure.
	hasFailure bool
	// Until it has been told of everybody, last is where the last part ended.
	hasEverybody bool
	last         Pair
}

// following is what a selection keeps for its followers.
type following struct {
	// waiting are told only of failures, until the selection is loaded. started are told of changes.
	waiting, started map[*follower]struct{}
	// changes is what started have still to be told. A pair whose event is the selector stands for the union.
	changes map[Pair]pairChange
	// hasFailed is set from a failed round until the selection is current again.
	hasFailed bool
}

type pairChange struct{ wasThere, isThere bool }

// ownChange is a pair that this process has begun or ceased to hold.
type ownChange struct {
	pair   Pair
	isHeld bool
}

// Follow tells a receiver who is connected, and then of each change, until stop is called. It never waits for Redis.
func (c *Copy) Follow(selector string, detail Detail, receiver Receiver) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		receiver.Receive(Update{Err: fault.ErrClosed})
		return func() {}
	}
	s := c.use(selector)
	if detail != ByEvent {
		c.needUnion(s)
	}
	f := &follower{receiver: receiver, detail: detail, firstRound: c.wantRound().number}
	if s.waiting == nil {
		s.waiting = map[*follower]struct{}{}
	}
	s.waiting[f] = struct{}{}
	c.due[s] = struct{}{}
	c.followers++
	return sync.OnceFunc(func() { c.unfollow(s, f) })
}

func (c *Copy) unfollow(s *selection, f *follower) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.err != nil {
		return
	}
	c.ownMu.Lock()
	defer c.ownMu.Unlock()
	delete(s.waiting, f)
	delete(s.started, f)
	if len(s.started) == 0 {
		s.changes = nil
	}
	c.followers--
	s.done()
}

// noteOwn hears from the Process, which has its lock. The next round or question applies the change.
func (c *Copy) noteOwn(pair Pair, isHeld bool) {
	c.ownMu.Lock()
	defer c.ownMu.Unlock()
	if !c.index.Selects(pair.Event) {
		return
	}
	c.ownChanges = append(c.ownChanges, ownChange{pair, isHeld})
	if !isHeld {
		return
	}
	for s := range c.index.Selecting(pair.Event) {
		for f := range s.started {
			f.receiver.Connected(pair.Event, pair.User)
		}
	}
}

func (c *Copy) takeOwnChanges() {
	c.ownMu.Lock()
	defer c.ownMu.Unlock()
	c.applyOwnChanges()
}

// applyOwnChanges is takeOwnChanges for a caller who has both locks.
func (c *Copy) applyOwnChanges() {
	for _, change := range c.ownChanges {
		c.setOwn(change.pair, change.isHeld)
	}
	c.ownChanges = nil
}

func (c *Copy) noteChange(s *selection, pair Pair, isThere bool) {
	if len(s.started) == 0 {
		return
	}
	if s.changes == nil {
		s.changes = map[Pair]pairChange{}
		c.due[s] = struct{}{}
	}
	change, isKnown := s.changes[pair]
	if !isKnown {
		change.wasThere = !isThere
	}
	change.isThere = isThere
	s.changes[pair] = change
}

// tellFollowers follows a good round. It looks only at the selections that have something to tell.
func (c *Copy) tellFollowers(current *round) {
	// With ownMu held, no user can connect here between the making of an update in which they leave, and its delivery.
	c.ownMu.Lock()
	c.applyOwnChanges()
	for s := range c.due {
		isCurrent := current.reachedEnd && s.isLoaded()
		if isCurrent || !s.hasFailed {
			c.tellChanges(s)
		}
		if isCurrent {
			s.hasFailed = false
			s.wasLoaded = true
			s.start(current)
		}
	}
	c.ownMu.Unlock()

	c.doParts(current) // nobody leaves in these, so connects need not wait for them
}

// start counts as started the waiting followers for whom the round is late enough, and who need not wait for the union.
func (s *selection) start(current *round) {
	for f := range s.waiting {
		if f.firstRound > current.number || (f.detail != ByEvent && !s.hasAllUsers()) {
			continue
		}
		if s.started == nil {
			s.started = map[*follower]struct{}{}
		}
		s.started[f] = struct{}{}
		delete(s.waiting, f)
	}
	if len(s.waiting) == 0 {
		s.waiting = nil
	}
}

func (c *Copy) tellChanges(s *selection) {
	if s.changes == nil && !s.hasFailed {
		return
	}
	union, byEvent := s.takeChanges()
	for f := range s.started {
		changes := union
		if f.detail == ByEvent {
			changes = byEvent
		}
		if len(changes) == 0 && !f.hasFailure {
			continue
		}
		if f.detail == CountOnly {
			changes = nil
		}
		c.tell(s, f, changes)
	}
}

// takeChanges leaves out the users who have left and come back.
func (s *selection) takeChanges() (union, byEvent []Change) {
	ofEvent := map[string]Change{}
	for pair, net := range s.changes {
		change := ofEvent[pair.Event]
		switch {
		case !net.isThere:
			change.Left = append(change.Left, pair.User)
		case !net.wasThere:
			change.Joined = append(change.Joined, pair.User)
		default:
			continue
		}
		change.Event = pair.Event
		ofEvent[pair.Event] = change
	}
	s.changes = nil

	for _, change := range ofEvent {
		if change.Event == s.selector {
			union = append(union, change)
		}
		if !ident.IsPattern(change.Event) {
			byEvent = append(byEvent, change)
		}
	}
	return union, byEvent
}

func (c *Copy) tell(s *selection, f *follower, changes []Change) {
	update := Update{Changes: changes, IsPartial: !f.hasEverybody, AsOf: c.AsOf()}
	if f.detail != ByEvent {
		update.Users = c.usersOf(s).len()
	}
	f.hasFailure = false
	f.receiver.Receive(update)
}

// tellFailure follows a failed round. After the first in a row, only new followers have not heard of it.
func (c *Copy) tellFailure(err error) {
	if c.failure == nil {
		for _, s := range c.selections {
			if len(s.started) > 0 {
				c.due[s] = struct{}{}
			}
		}
	}
	c.failure = err
	for s := range c.due {
		if !s.hasFailed {
			tellFailure(s.started, err)
		}
		s.hasFailed = true
		tellFailure(s.waiting, err)
	}
}

func tellFailure(followers map[*follower]struct{}, err error) {
	for f := range followers {
		if !f.hasFailure {
			f.hasFailure = true
			f.receiver.Receive(Update{Err: err})
		}
	}
}

// end releases a selection that may be in use. Its questions and followers get the error.
func (c *Copy) end(s *selection, err error) {
	s.err = err
	c.release(s)
	for _, followers := range []map[*follower]struct{}{s.waiting, s.started} {
		for f := range followers {
			f.receiver.Receive(Update{Err: err})
			c.followers--
		}
	}
	s.following = following{}
	s.union, s.ownToAdd = nil, nil
}
