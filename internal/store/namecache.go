package store

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/namemap"
)

// leastNameBytes is what names may take however small the cache is, since flushes need them.
const leastNameBytes = 8 << 20

// NameCache is the process's copy of the dictionary, for queries and flushes alike.
// The zero value is empty. It is safe for concurrent use.
//
// It learns only from the replies of scripts. What it holds of a lane is right for a [Dictionary] that has the same erase
// version, and whose versions a script has found in Redis together with the cache's. A reply that shows an erase,
// a reclaim or a failover empties the lane.
//
// Each miss also fetches a few more of the lane's blocks, in proportion to what earlier misses have cost. So a process that
// asks once loads next to nothing, and one that keeps asking soon has every name, and knows without I/O which are unknown.
type NameCache struct {
	mu    sync.RWMutex
	lanes [bitpage.Partitions]cachedLane
	// resets counts the times that each lane has been emptied.
	resets [bitpage.Partitions]uint64
	// share is the part of the process's cache that names may take, and sharedBytes how much of it they have.
	share       int64
	sharedBytes atomic.Int64
}

// cachedLane is what the cache holds of one lane.
type cachedLane struct {
	names namemap.Map
	// unknown has names that the newest version lacks. It is for a lane that the cache does not hold whole.
	unknown      map[string]struct{}
	unknownBytes int64

	// newest is the version that vouches for all the names, and older has the latest few that it is known to follow.
	newest DictionaryVersion
	older  []DictionaryVersion
	// removals changes with each erase or reclaim, like a Dictionary's. eraseVersion is the part that writers guard.
	removals, eraseVersion string
	isReclaiming           bool
	// size is how many names Redis holds.
	size int
	// credit is how many blocks the next fetch may add to those that it needs.
	credit int
}

// Limit lets names take so many bytes of the process's cache, and gives up those that no longer fit.
func (c *NameCache) Limit(bytes int64) {
	c.mu.Lock()
	c.share = bytes
	c.mu.Unlock()
	for partition := range c.lanes {
		c.change(bitpage.PartitionLane(partition), func(*cachedLane) {})
	}
}

// SharedBytes returns how much of that cache names have taken. It takes no lock.
func (c *NameCache) SharedBytes() int64 { return c.sharedBytes.Load() }

// version returns the one that a lane's names depend on, and how often the lane has been emptied.
func (c *NameCache) version(lane bitpage.Lane) (_ DictionaryVersion, resets uint64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.lanes[lane.Partition()].newest, c.resets[lane.Partition()]
}

// reset empties a lane. It needs the lock.
func (c *NameCache) reset(lane bitpage.Lane) {
	c.lanes[lane.Partition()] = cachedLane{}
	c.resets[lane.Partition()]++
}

// change calls do under the lock, and then keeps the lane within its bytes.
func (c *NameCache) change(lane bitpage.Lane, do func(*cachedLane)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := &c.lanes[lane.Partition()]
	do(cached)
	if cached.bytes() > c.laneBytes() {
		cached.forgetUnknown()
	}
	for cached.bytes() > c.laneBytes() {
		cached.names.Shrink()
	}
	var bytes int64
	for i := range c.lanes {
		bytes += c.lanes[i].bytes()
	}
	c.sharedBytes.Store(min(bytes, c.share))
}

// laneBytes is what each lane may take. Their names are spread evenly.
func (c *NameCache) laneBytes() int64 { return max(c.share, leastNameBytes) / bitpage.Partitions }

// hasRoomForAll reports whether a lane's whole dictionary would fit.
func (c *NameCache) hasRoomForAll(lane *cachedLane) bool {
	return lane.names.BytesFor(lane.newest.Count, lane.size) <= c.laneBytes()
}

// takeState brings a lane up to the state that a script has found, or empties it if its names may be wrong there.
func (c *NameCache) takeState(found *laneLookUp) {
	c.change(found.Lane, func(lane *cachedLane) {
		hasLostNames := !found.hasCached && lane.follows(found.cached)
		hasOtherRemovals := lane.removals != found.state.eraseVersion
		wasEmptied := c.resets[found.Lane.Partition()] != found.resets
		if wasEmptied && (hasOtherRemovals || lane.newest.Count == 0) {
			return // the reply may be from before the erase that has emptied the lane meanwhile
		}
		if hasLostNames || hasOtherRemovals {
			c.reset(found.Lane)
			lane.removals = found.state.eraseVersion
			lane.eraseVersion = found.eraseVersion
		}
		// If another reply has moved the lane on meanwhile, nothing may show that both are from one history.
		if lane.newest.Count == 0 || (found.hasCached && lane.newest == found.cached) {
			lane.advance(found.version())
		}
		if !lane.follows(found.version()) {
			return
		}
		for _, version := range found.required {
			lane.noteOlder(version)
		}
		lane.isReclaiming = found.isReclaiming
		lane.size = found.state.size
	})
}

// takeNames keeps the ordinals that a script has found, and the names in its blocks: all
// of them if there is room for the whole lane, and otherwise only those that were wanted.
func (c *NameCache) takeNames(found *laneLookUp, inBlocks, wanted []namemap.Entry) {
	byName := found.entriesOf(found.ordinals)
	c.change(found.Lane, func(lane *cachedLane) {
		if !lane.matches(found) {
			return
		}
		lane.names.Add(byName)
		lane.names.Add(wanted)
		if len(inBlocks) > 0 && c.hasRoomForAll(lane) {
			lane.names.Expect(lane.size)
			lane.names.Add(inBlocks)
		}
	})
}

// takeMiss is told of a script that a query has had to run. It keeps the unknown names, and earns the lane credit.
func (c *NameCache) takeMiss(found *laneLookUp, neededBlocks int) {
	// A block costs about as much as two names, and a script as much as 16 blocks. Loading may cost twice what misses do.
	const scriptCredit = 32
	c.change(found.Lane, func(lane *cachedLane) {
		if len(found.Names)+neededBlocks == 0 || !lane.matches(found) {
			return
		}
		lane.credit += scriptCredit + len(found.Names) + neededBlocks
		if lane.newest != found.version() || lane.names.HasAll(lane.newest.Count) {
			return
		}
		for i, name := range found.Names {
			if found.ordinals[i] < 0 {
				lane.noteUnknown(name)
			}
		}
	})
}

// blocksToLoad returns at most so many blocks that are worth adding to a script, for a lane with count ordinals.
func (c *NameCache) blocksToLoad(lane bitpage.Lane, count uint32, most int) (blocks []uint32) {
	// These few cost less than another script would.
	const cheapBlocks = 16
	c.change(lane, func(cached *cachedLane) {
		if !c.hasRoomForAll(cached) {
			cached.credit = 0
			return
		}
		// The rest is loaded at once if it is small beside what is there. That is how a whole lane stays whole.
		rest := cached.credit + cheapBlocks + cached.names.CompleteBlocks()/4
		blocks = cached.names.MissingBlocks(count, rest+1)
		if len(blocks) > rest {
			most = min(most, cached.credit)
		}
		blocks = blocks[:min(len(blocks), most)]
		cached.credit = max(0, cached.credit-len(blocks))
	})
	return blocks
}

// trust says what a lane's cached names are worth to a dictionary.
type trust uint8

const (
	untrusted trust = iota
	// likely names are right unless there has been a failover, which the next script will tell.
	likely
	proven
)

// trustFor judges the lane's names for some versions of the dictionary, after the given removals.
func (l *cachedLane) trustFor(versions DictionaryVersions, removals string) trust {
	if l.removals != removals {
		return untrusted
	}
	for _, version := range versions {
		if !l.follows(version) {
			return likely
		}
	}
	return proven
}

// follows reports whether a version is known to be the newest, or to have led to it.
func (l *cachedLane) follows(version DictionaryVersion) bool {
	return version == l.newest || version.Count == 0 || slices.Contains(l.older, version)
}

// matches reports whether what a script has found may be added to the lane.
func (l *cachedLane) matches(found *laneLookUp) bool {
	return l.trustFor(found.state.versions, found.state.eraseVersion) == proven
}

// advance is given a version that Redis has had together with the newest.
func (l *cachedLane) advance(version DictionaryVersion) {
	if version.Count <= l.newest.Count {
		return
	}
	before := l.newest
	l.newest = version
	l.noteOlder(before)
	l.forgetUnknown()
}

func (l *cachedLane) noteOlder(version DictionaryVersion) {
	const most = 64 // a dictionary that is older still costs one script
	if !l.follows(version) {
		l.older = slices.Insert(l.older[:min(len(l.older), most-1)], 0, version)
	}
}

// rulesOut reports whether a name that the lane lacks is known to have none of the first so many ordinals.
func (l *cachedLane) rulesOut(name string, count uint32) bool {
	if l.names.HasAll(count) {
		return true
	}
	_, isUnknown := l.unknown[name]
	return isUnknown && count <= l.newest.Count
}

func (l *cachedLane) noteUnknown(name string) {
	if l.unknown == nil {
		l.unknown = map[string]struct{}{}
	}
	l.unknown[strings.Clone(name)] = struct{}{}
	l.unknownBytes += ident.NameHeapBytes(name)
}

func (l *cachedLane) forgetUnknown() {
	l.unknown = nil
	l.unknownBytes = 0
}

func (l *cachedLane) bytes() int64 { return l.names.Bytes() + l.unknownBytes }
