package store

import (
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// This file is the writer's side of the name cache. A writer goes by no Dictionary. It relies on its
// own scripts, which Redis refuses unless the lane has the writer's erase version and the cache's version.

// servesWriter reports whether a writer that guards an erase version may use the lane's ordinals.
//
// A reclaim changes that version before it removes a name, so a writer's script is refused. But the cache may have been filled
// after the change, with names that are about to go. Writers must then ask Redis, which takes their names off the reclaim's list.
func (l *cachedLane) servesWriter(eraseVersion string) bool {
	return l.eraseVersion == eraseVersion && !l.isReclaiming
}

// PlacesForWriter adds the cached places of a run's names to bits, and returns the names that it lacks.
// Before they use those places, the writer's scripts must check the version that it returns.
func (c *NameCache) PlacesForWriter(
	run NameRun, eraseVersion string, bits map[string]bitpage.Bit,
) (missing []string, version DictionaryVersion) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	lane := &c.lanes[run.Lane.Partition()]
	if !lane.servesWriter(eraseVersion) {
		return run.Names, DictionaryVersion{}
	}
	for _, name := range run.Names {
		if ordinal, found := lane.names.Ordinal(name); found {
			bits[name] = bitpage.BitIn(run.Lane, ordinal)
		} else {
			missing = append(missing, name)
		}
	}
	return missing, lane.newest
}

// Allocation is the reply of a script that has given names their ordinals.
type Allocation struct {
	NameRun
	// Ordinals has that of each name.
	Ordinals []int64
	Version  DictionaryVersion
}

// TakeAllocation keeps the ordinals that a writer was given under an erase version, after some versions of the dictionary.
func (c *NameCache) TakeAllocation(allocation Allocation, eraseVersion string, after DictionaryVersions) {
	entries := allocation.entriesOf(allocation.Ordinals)
	c.change(allocation.Lane, func(lane *cachedLane) {
		if !lane.servesWriter(eraseVersion) {
			return
		}
		if lane.newest.Count == 0 || slices.Contains(after, lane.newest) {
			lane.advance(allocation.Version)
		}
		if lane.follows(allocation.Version) {
			lane.names.Add(entries)
		}
	})
}

// Forget empties a lane, for a writer that has found that Redis has lost some of it.
func (c *NameCache) Forget(lane bitpage.Lane) {
	c.change(lane, func(*cachedLane) { c.reset(lane) })
}

// NoteEraseVersion empties a lane unless it has that version already, so
// that a process which asks no questions does not keep an erased name either.
func (c *NameCache) NoteEraseVersion(lane bitpage.Lane, eraseVersion string) {
	c.change(lane, func(cached *cachedLane) {
		if cached.eraseVersion != eraseVersion {
			c.reset(lane)
		}
	})
}
