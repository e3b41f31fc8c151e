package buffer

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"github.com/rollcall/rollcall/internal/ident"
)

// packedTable is a nameTable for the commonest names, UUIDs and integers. They
// fit in their slots, so a look-up has one cache miss where that has two.
//
// The filter's writer fills a group's slots in order, and goes on to the next
// group when one is full. It stores a slot's first word last, and 0 there means free.
type packedTable struct {
	groups []slotGroup
	used   int
}

const groupSlots = 4

// slotGroup is one cache line.
type slotGroup struct{ first, second [groupSlots]atomic.Uint64 }

func bitIf(condition bool) uint {
	if condition {
		return 1
	}
	return 0
}

func (g *slotGroup) full() bool { return g.first[groupSlots-1].Load() != 0 }

var packedSeed = ident.PackedID{First: rand.Uint64(), Second: rand.Uint64()}

func hashOf(id ident.PackedID) uint64 {
	high, low := bits.Mul64(id.First^packedSeed.First, id.Second^packedSeed.Second)
	high, low = bits.Mul64(high^low, 0x9e3779b97f4a7c15) // again, for names that differ in a few digits only
	return high ^ low
}

func (t *packedTable) group(i uint64) *slotGroup { return &t.groups[i&uint64(len(t.groups)-1)] }

func (t *packedTable) has(id ident.PackedID) bool {
	for i := hashOf(id); ; i++ {
		group := t.group(i)
		// No branch for each slot: a wrong guess keeps the processor from working
		// on while the line is fetched, which was much of a repeat mark's time.
		matches := bitIf(group.first[0].Load() == id.First) | bitIf(group.first[1].Load() == id.First)<<1 |
			bitIf(group.first[2].Load() == id.First)<<2 | bitIf(group.first[3].Load() == id.First)<<3
		for ; matches != 0; matches &= matches - 1 {
			if group.second[bits.TrailingZeros(matches)%groupSlots].Load() == id.Second {
				return true
			}
		}
		if !group.full() {
			return false
		}
	}
}

// add takes a name that the table lacks and has room for.
func (t *packedTable) add(id ident.PackedID) {
	i := hashOf(id)
	for t.group(i).full() {
		i++
	}
	group := t.group(i)
	slot := 0
	for group.first[slot].Load() != 0 {
		slot++
	}
	group.second[slot].Store(id.Second)
	group.first[slot].Store(id.First)
	t.used++
}

// withRoom returns the table or a larger copy, or nil if the budget is spent.
// It takes nil as an empty table.
func (t *packedTable) withRoom(b *budget) *packedTable {
	if t == nil {
		t = &packedTable{}
	}
	// Up to 4/5 full: a longer probe reads neighbouring groups, which costs less
	// than the cache misses of a table twice the size.
	if 5*t.used < 4*groupSlots*len(t.groups) {
		return t
	}
	groups := max(2*len(t.groups), firstNameSlots/groupSlots)
	if !b.spend(int64(groups-len(t.groups)) * int64(unsafe.Sizeof(slotGroup{}))) {
		return nil
	}
	grown := &packedTable{groups: make([]slotGroup, groups)}
	for i := range t.groups {
		for slot := range groupSlots {
			id := ident.PackedID{First: t.groups[i].first[slot].Load(), Second: t.groups[i].second[slot].Load()}
			if id.First != 0 {
				grown.add(id)
			}
		}
	}
	return grown
}
