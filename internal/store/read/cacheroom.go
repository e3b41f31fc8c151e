package read

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// This file is the cache's rule for making room. Its functions need the lock to be held.

const (
	// idleTime is for how long a result counts as in use after it was asked for.
	idleTime = time.Minute
	// rememberedGroups is of how many groups that have left the cache it still knows the last use.
	rememberedGroups = 1024
)

// groupList is groups of results, in the order of their last use.
type groupList = simplelru.LRU[resultKey, *resultGroup]

// groupUse is when a group was asked for.
type groupUse struct {
	at time.Time
	// last and beforeLast number its latest two uses among those of all groups. They are 0 for none.
	last, beforeLast uint64
}

// noteUse counts the look-ups of one group's pages, one after another, as one use.
func (c *cache) noteUse(g *resultGroup, now time.Time) {
	c.now = now
	g.use.at = now
	if g.use.last == 0 || g.use.last != c.uses {
		c.uses++
		g.use.beforeLast = g.use.last
		g.use.last = c.uses
	}
}

// trim evicts entries until the rest fit. grown is the entry that needs the room, or nil.
//
// Results are small beside the pages that they were made from, and copies are in between. So it gives up, in this order:
// copies that nobody uses; pages, down to a quarter of the cache; results that nobody uses; nearly all other
// pages; for the sake of a copy, most names; copies; and results.
func (c *cache) trim(grown *cacheEntry) {
	for c.bytes > c.room() {
		room, pageBytes := c.room(), c.bytes-c.resultBytes
		var growing *resultGroup
		if grown != nil && grown.group != nil && len(grown.group.entries) > 0 {
			growing = grown.group
		}
		switch {
		case c.isUnused(oldestOf(c.copies), growing):
			c.evictFrom(oldestOf(c.copies))
		case pageBytes > room/4:
			c.pages.RemoveOldest()
		case c.isUnused(oldestOf(c.results), growing):
			c.evictFrom(oldestOf(c.results))
		case pageBytes > room/32 || (pageBytes > 0 && c.resultBytes == 0):
			c.pages.RemoveOldest()
		case growing != nil && growing.key.isCopy && !grown.isLoading && !c.namesAreShort:
			c.setNamesShort(true)
		case c.copies.Len() > 0:
			c.evictFrom(groupToCut(c.copies, growing))
		default:
			c.evictFrom(groupToCut(c.results, growing))
		}
	}
}

func oldestOf(groups *groupList) *resultGroup {
	_, g, _ := groups.GetOldest()
	return g
}

// isUnused reports whether a group has been idle, or has been left out of a whole round of
// the questions that a growing copy serves. Either group may be nil.
func (c *cache) isUnused(g, growing *resultGroup) bool {
	if g == nil {
		return false
	}
	isLeftOut := growing != nil && growing.key.isCopy && g.use.last < growing.use.beforeLast
	return isLeftOut || c.now.Sub(g.use.at) > idleTime
}

// groupToCut chooses among groups that are all in use. That is the oldest, unless a growing one has come round again
// and all others were used meanwhile. Evicting the oldest would then take each result just before it is needed.
// Counts are passed over where that is easy, since they save the most for their bytes.
func groupToCut(groups *groupList, growing *resultGroup) *resultGroup {
	const mostPassedOver = 64
	oldest := oldestOf(groups)
	for n := 0; n < mostPassedOver && oldest.hasOnlyCounts(); n++ {
		groups.Get(oldest.key)
		oldest = oldestOf(groups)
	}
	if growing == nil || growing.key.isCopy != oldest.key.isCopy || growing.hasOnlyCounts() {
		return oldest
	}
	if growing.use.beforeLast != 0 && oldest.use.last > growing.use.beforeLast {
		return growing
	}
	return oldest
}

// hasOnlyCounts reports whether the group's results take no memory beyond their entries, going by the first.
func (g *resultGroup) hasOnlyCounts() bool {
	isCount := func(e *cacheEntry) bool { return !e.isLoading && !e.isOutdated && e.content.bytes() == 0 }
	return len(g.entries) > 0 && isCount(g.entries[0])
}

// evictFrom gives up one page of a group. It takes the last, so that a group
// which is too large for the cache keeps the same part from one query to the next.
func (c *cache) evictFrom(g *resultGroup) {
	if len(g.entries) <= 1 {
		c.listOf(g.key).Remove(g.key)
	} else {
		c.removeResult(g, len(g.entries)-1)
	}
}

// setNamesShort lets names have an eighth of the cache, or else half.
func (c *cache) setNamesShort(areShort bool) {
	c.namesAreShort = areShort
	if areShort {
		c.names.Limit(c.maxBytes / 8)
	} else {
		c.names.Limit(c.maxBytes / 2)
	}
}

// restoreNames gives names their room back once no copy is in use.
func (c *cache) restoreNames() {
	if !c.namesAreShort {
		return
	}
	copies := c.copies.Values()
	if len(copies) == 0 || c.isUnused(copies[len(copies)-1], nil) {
		c.setNamesShort(false)
	}
}
