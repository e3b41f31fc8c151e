package read

import (
	"cmp"
	"slices"
	"sort"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// follower is how far the cache has followed one lane's journal. The cache's lock guards it.
type follower struct {
	// line changes whenever the follower starts afresh, after a gap or a failover. It is 0 before the first time.
	line uint64
	// era changes with the line, and whenever the lane has changed in a way that no record lists.
	era uint64
	at  journal.Position
	// passed is the latest positions, oldest first.
	passed []journal.Position
	// unlisted is the write stamp as last seen, if no record stands for it.
	unlisted string
	folded   int64
	// unfolded has every unfolded change past the fold mark, for events that are not cached too.
	unfolded    map[eventPage][]placedChange
	unconfirmed []*item
}

// placedChange is a change with its buckets, and the end of its record.
type placedChange struct {
	journal.Change
	buckets *[len(calendar.Tiers)]calendar.Bucket
	end     int64
}

// isIn reports whether the change adds to one of some ascending buckets.
func (c placedChange) isIn(buckets []calendar.Bucket) bool {
	i := sort.Search(len(buckets), func(i int) bool { return buckets[i].End > c.Minute })
	return i < len(buckets) && c.Tiers.Has(buckets[i].Tier) && c.buckets[buckets[i].Tier] == buckets[i]
}

func (f *follower) addUnfolded(it *item, event string, page bitpage.Page, buckets []calendar.Bucket) {
	for _, change := range f.unfolded[eventPage{event, page}] {
		if change.isIn(buckets) {
			it.add(change.Users)
		}
	}
}

func (f *follower) hasPassed(position journal.Position) bool {
	i, found := slices.BinarySearchFunc(f.passed, position, func(a, b journal.Position) int { return cmp.Compare(a.Offset, b.Offset) })
	return found && f.passed[i] == position
}

func (f *follower) moveTo(position journal.Position) {
	const remembered = 1024
	if len(f.passed) == 2*remembered {
		f.passed = slices.Delete(f.passed, 0, remembered)
	}
	f.at, f.passed = position, append(f.passed, position)
}

// confirm checks the item's reads that the follower has come to, and keeps the item in mind if there are others.
func (f *follower) confirm(it *item) {
	it.unconfirmed = slices.DeleteFunc(it.unconfirmed, func(read journal.Position) bool {
		if read.Offset <= f.at.Offset && !f.hasPassed(read) {
			it.unfollow()
		}
		return read.Offset <= f.at.Offset
	})
	if len(it.unconfirmed) > 0 && it.cached {
		f.unconfirmed = append(f.unconfirmed, it)
	}
}

func (c *cache) bookmark(lane bitpage.Lane) bookmark {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.lanes[lane]
	return bookmark{lane: lane, line: f.line, at: f.at, folded: f.folded, afresh: f.line == 0}
}

func (c *cache) followedLanes() (lanes bitpage.LaneSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for lane := range bitpage.Lanes {
		if c.lanes[lane].line != 0 {
			lanes |= lane.Set()
		}
	}
	return lanes
}

// continuesWith reports whether the news is of the journal that has been followed so far.
// A restart lacks the records before it, which is no loss only if they have all been seen.
func (f *follower) continuesWith(n *news) bool {
	forks := func(r journal.Record) bool { return r.From.Offset < f.at.Offset && !f.hasPassed(r.To) }
	undone := n.asked.undone && n.asked.line == f.line
	return !undone && f.hasPassed(n.start()) && !slices.ContainsFunc(n.records, forks)
}

// follow takes in news, which concurrent queries may deliver twice or out of
// order, and returns where the cache then stands.
func (c *cache) follow(lane bitpage.Lane, n *news, cal calendar.Calendar) (at journal.Position, line uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.lanes[lane]
	if !f.continuesWith(n) {
		if !n.asked.afresh {
			return journal.Position{Offset: -1}, 0
		}
		if f.line != 0 {
			c.restarts.Add(1)
		}
		*f = follower{line: f.line + 1, era: f.era + 1, unfolded: map[eventPage][]placedChange{}}
		f.moveTo(n.start())
	}
	for _, record := range n.records {
		if record.To.Offset <= f.at.Offset {
			continue
		}
		if record.Unlisted || record.From != f.at {
			f.era++
		}
		for _, change := range record.Changes {
			if c.latest == nil || c.latest[calendar.Minute].Start != change.Minute {
				c.latest = new(cal.Buckets(change.Minute))
			}
			placed, key := placedChange{change, c.latest, record.To.Offset}, eventPage{change.Event, change.Page}
			if c.apply(placed); change.Unfolded && placed.end > max(f.folded, n.folded) {
				f.unfolded[key] = append(f.unfolded[key], placed)
			}
		}
		f.moveTo(record.To)
	}
	f.seeStamp(n.written, n.head)
	f.forgetFolded(n.folded)
	items := f.unconfirmed
	f.unconfirmed = nil
	for _, it := range items {
		f.confirm(it)
	}
	c.trim()
	return f.at, f.line
}

// seeStamp starts an era when a write without a record comes, and when it goes:
// a failover can take it back and leave the journal's position as it was.
func (f *follower) seeStamp(written string, head journal.Position) {
	if written == head.Tag {
		written = ""
	}
	if written != f.unlisted {
		f.era, f.unlisted = f.era+1, written
	}
}

// noteRead tells the follower of a write without a record that a read has seen, since news may never show it.
func (c *cache) noteRead(lane bitpage.Lane, state *store.LaneAtRead) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := &c.lanes[lane]; f.line != 0 && state.WriteVersion != state.Head.Tag {
		f.seeStamp(state.WriteVersion, state.Head)
	}
}

func (f *follower) forgetFolded(folded int64) {
	if folded <= f.folded {
		return
	}
	f.folded = folded
	unfolded := map[eventPage][]placedChange{} // anew, since even a key keeps its record in memory
	for _, changes := range f.unfolded {
		if changes = slices.DeleteFunc(changes, func(c placedChange) bool { return c.end <= folded }); len(changes) > 0 {
			unfolded[eventPage{changes[0].Event, changes[0].Page}] = changes
		}
	}
	f.unfolded = unfolded
}
