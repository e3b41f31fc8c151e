package buffer

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/ident"
)

// mostDelays is how many different delays an entry can have, so that a user's takes one byte.
const mostDelays = math.MaxUint8 + 1

// Delays says, for a merged entry, how long after its Begun each user's latest mark was begun.
// Without that, an erase between two of the entries that were merged would take the marks of both. It never changes.
type Delays struct {
	// Values is the different delays, ascending from 0.
	Values []time.Duration
	// Small has an index into Values for each small ID, in their order.
	Small []uint8
	// Names has one for each name whose delay is not 0.
	Names map[string]uint8
}

func (d *Delays) heapBytes() int64 {
	const headerBytes, valueBytes, nameBytes = 80, 8, 40
	if d == nil {
		return 0
	}
	return int64(headerBytes + valueBytes*len(d.Values) + len(d.Small) + nameBytes*len(d.Names))
}

// BegunFor returns a time no later than the latest mark of one of the entry's users.
func (e Entry) BegunFor(id string) time.Time {
	if e.Delays == nil {
		return e.Begun
	}
	index := e.Delays.Names[id]
	if small, ok := ident.Small(id); ok {
		index = e.Delays.Small[e.Users.Small.Rank(small)-1]
	}
	return e.Begun.Add(e.Delays.Values[index])
}

// After returns the entry with only those users who have a mark that was begun after a time.
func (e Entry) After(t time.Time) Entry {
	if e.Begun.After(t) {
		return e
	}
	later := &ident.Users{}
	if e.Delays == nil {
		return e.With(later)
	}
	isLater := func(index uint8) bool { return e.Begun.Add(e.Delays.Values[index]).After(t) }
	for i, id := range e.Users.Small.ToArray() {
		if isLater(e.Delays.Small[i]) {
			later.Small.Add(id)
		}
	}
	for name, index := range e.Delays.Names {
		if isLater(index) {
			later.AddName(name)
		}
	}
	return e.With(later)
}

// Compact merges the entries of one event and minute or date that were begun in the same minute,
// so that an outage costs memory by the minute and not by the flush.
func Compact(entries []Entry) []Entry {
	type key struct {
		event    string
		when     When
		begun    int64
		backfill bool
	}
	backdatedUsers := map[key]int{}
	for _, entry := range entries {
		if entry.isBackdated() {
			backdatedUsers[key{event: entry.Event, when: entry.When()}] += entry.Users.Len()
		}
	}
	var groups [][]Entry
	places := make(map[key]int, len(entries))
	for i, entry := range entries {
		k := key{entry.Event, entry.When(), entry.Begun.Unix() / 60, entry.Backfill}
		// A small room's connections would need an entry each. So few times can be merged without
		// rounding, however far apart. The result then stays away from others, which would round it.
		areFew := entry.isBackdated() && backdatedUsers[key{event: entry.Event, when: entry.When()}] < mostDelays/2
		if areFew || entry.spansMinutes() {
			k.begun = 0
		}
		if place, found := places[k]; found {
			groups[place] = append(groups[place], entry)
		} else {
			places[k] = len(groups)
			groups = append(groups, slices.Clip(entries[i:i+1]))
		}
	}
	var merged []Entry
	for _, group := range groups {
		merged = append(merged, merge(group...))
	}
	return merged
}

func (e Entry) isBackdated() bool { return !e.Dated && e.Begun.Unix() < e.Minute }

func (e Entry) spansMinutes() bool {
	return e.Delays != nil && slices.Max(e.Delays.Values) > time.Minute
}

// merge returns one entry in the place of some that have the same event and minute or date.
func merge(entries ...Entry) Entry {
	merged := entries[0]
	if len(entries) == 1 {
		return merged
	}
	merged.Users = merged.Users.Clone()
	for _, entry := range entries[1:] {
		merged.Users.Or(entry.Users)
		merged.Seal = max(merged.Seal, entry.Seal)
	}
	merged.Begun = FirstBegun(entries, merged.Begun)
	merged.Delays = delaysOf(merged.Users, merged.Begun, entries)
	return merged
}

// delaysOf returns how long after begun each of the users was last marked in the entries, or nil if nobody was later.
func delaysOf(users *ident.Users, begun time.Time, entries []Entry) *Delays {
	ids := users.Small.ToArray()
	d := &Delays{Values: delayValues(begun, entries), Small: make([]uint8, len(ids)), Names: map[string]uint8{}}
	for _, entry := range entries {
		var indexes []uint8 // into d.Values, for each of the entry's own values
		for _, delay := range entry.delaysAfter(begun) {
			indexes = append(indexes, d.indexOf(delay))
		}
		var own Delays
		if entry.Delays != nil {
			own = *entry.Delays
		}

		place, rank := 0, 0 // in ids, and among the entry's own
		if !entry.Users.Small.IsEmpty() {
			place, _ = slices.BinarySearch(ids, entry.Users.Small.Minimum())
		}
		for id := range roaring.Values(&entry.Users.Small) {
			for place < len(ids) && ids[place] < id {
				place++
			}
			index := indexes[0]
			if own.Small != nil {
				index = indexes[own.Small[rank]]
			}
			if place < len(ids) && ids[place] == id {
				d.Small[place] = max(d.Small[place], index)
			}
			rank++
		}
		for name := range entry.Users.Names {
			index := indexes[own.Names[name]]
			if _, stays := users.Names[name]; stays && index > d.Names[name] {
				d.Names[name] = index
			}
		}
	}
	d.dropUnusedValues()
	if len(d.Values) == 1 {
		return nil
	}
	return d
}

// delaysAfter returns the entry's different delays, as counted from an earlier time.
func (e Entry) delaysAfter(begun time.Time) []time.Duration {
	if e.Delays == nil {
		return []time.Duration{e.Begun.Sub(begun)}
	}
	delays := slices.Clone(e.Delays.Values)
	for i := range delays {
		delays[i] += e.Begun.Sub(begun)
	}
	return delays
}

// delayValues returns the different delays of some entries. Where those are too many it rounds them
// down, so that no mark ever seems later than it was: those of one minute to about a quarter of a second.
func delayValues(begun time.Time, entries []Entry) []time.Duration {
	values := []time.Duration{0}
	for _, entry := range entries {
		values = append(values, entry.delaysAfter(begun)...)
	}
	slices.Sort(values)
	values = slices.Compact(values)
	// With powers of two, values that are rounded again and again lose no more than they would at once.
	for unit := time.Duration(2); len(values) > mostDelays; unit *= 2 {
		for i := range values {
			values[i] = values[i].Truncate(unit)
		}
		values = slices.Compact(values)
	}
	return values
}

// indexOf returns the index of the last value that is not past a delay.
func (d *Delays) indexOf(delay time.Duration) uint8 {
	i, found := slices.BinarySearch(d.Values, delay)
	if !found {
		i = max(i-1, 0)
	}
	return uint8(i)
}

// dropUnusedValues keeps users who are marked again and again from leaving a value behind each time.
func (d *Delays) dropUnusedValues() {
	isUsed := [mostDelays]bool{0: true}
	for _, index := range slices.AppendSeq(slices.Clip(d.Small), maps.Values(d.Names)) {
		isUsed[index] = true
	}
	var renumbered [mostDelays]uint8
	var used []time.Duration
	for index, value := range d.Values {
		if isUsed[index] {
			renumbered[index] = uint8(len(used))
			used = append(used, value)
		}
	}
	d.Values = used
	for i, index := range d.Small {
		d.Small[i] = renumbered[index]
	}
	for name, index := range d.Names {
		d.Names[name] = renumbered[index]
	}
}
