package read

import (
	"math"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Recency is a bucket's start and tier as one number. Of two buckets that hold a user, the one with the greater
// recency says more about when they were last seen: it starts later, or it is finer. Zero stands for no bucket.
type Recency uint32

const (
	tierBits = 2
	// firstMinute is in 1842, before the longest retention. The bits above the tier's reach 2,000 years from there.
	firstMinute = -1 << 26
)

// RecencyOf returns that of the bucket of a tier that starts at an instant.
func RecencyOf(start int64, tier calendar.Tier) Recency {
	return Recency(start/60-firstMinute)<<tierBits | Recency(calendar.Day-tier)
}

// Start returns the start of the bucket.
func (r Recency) Start() int64 { return (int64(r>>tierBits) + firstMinute) * 60 }

// Tier returns the tier of the bucket.
func (r Recency) Tier() calendar.Tier { return calendar.Day - calendar.Tier(r%(1<<tierBits)) }

// recencyTable has the greatest recency of each user of a page. The zero value has nobody.
//
// It keeps the lowest offsets in a slice for as far as that takes less memory than a map would.
type recencyTable struct {
	// dense has, by offset, an index into recencies. Index 0 is for the users who have none.
	dense     []uint16
	recencies []Recency
	indexes   map[Recency]uint16
	// sparse has the users whose offsets lie past dense.
	sparse           map[uint32]Recency
	sparseAtLastLook int
	// hasOverflowed is set once recencies has had no room, which takes six weeks of minutes. The table is then wrong.
	hasOverflowed bool
}

// mapEntryBytes is about what an entry of either map takes.
const mapEntryBytes = 16

func (t *recencyTable) bytes() int64 {
	return int64(2*cap(t.dense) + 4*cap(t.recencies) + mapEntryBytes*(len(t.indexes)+len(t.sparse)))
}

// of returns a user's recency, or 0.
func (t *recencyTable) of(offset uint32) Recency {
	if int(offset) < len(t.dense) {
		return t.recencies[t.dense[offset]]
	}
	return t.sparse[offset]
}

// raise gives a recency to those of some ascending offsets that have a lesser one.
func (t *recencyTable) raise(offsets []uint32, recency Recency) {
	if len(offsets) == 0 {
		return
	}
	t.growFor(offsets)
	inDense, _ := slices.BinarySearch(offsets, uint32(len(t.dense)))
	for _, offset := range offsets[inDense:] {
		if t.sparse == nil {
			t.sparse = map[uint32]Recency{}
		}
		t.sparse[offset] = max(t.sparse[offset], recency)
	}
	if inDense > 0 {
		t.raiseDense(offsets[:inDense], recency)
	}
}

func (t *recencyTable) raiseDense(offsets []uint32, recency Recency) {
	index, known := t.indexes[recency]
	if !known {
		if len(t.recencies) > math.MaxUint16 {
			t.hasOverflowed = true
			return
		}
		index = uint16(len(t.recencies))
		t.indexes[recency] = index
		t.recencies = append(t.recencies, recency)
	}
	for _, offset := range offsets {
		if t.recencies[t.dense[offset]] < recency {
			t.dense[offset] = index
		}
	}
}

// growFor extends dense as far as saves the most memory, given the map's users and some ascending offsets.
// It looks only when the map would have doubled, since it has to go through that.
func (t *recencyTable) growFor(offsets []uint32) {
	const block = 4096 // so that a dictionary's new ordinals seldom cause a copy
	inDense, _ := slices.BinarySearch(offsets, uint32(len(t.dense)))
	if len(t.sparse)+len(offsets)-inDense < max(2*t.sparseAtLastLook, 2*block/mapEntryBytes) {
		return
	}
	var users [bitpage.Bits / block]int
	for offset := range t.sparse {
		users[offset/block]++
	}
	for _, offset := range offsets[inDense:] {
		users[offset/block]++
	}
	length := len(t.dense)
	var saved, mostSaved int
	for i := length / block; i < len(users); i++ {
		saved += mapEntryBytes*users[i] - 2*block
		if saved > mostSaved {
			mostSaved = saved
			length = (i + 1) * block
		}
	}
	if length > len(t.dense) {
		t.growTo(length)
	}
	t.sparseAtLastLook = len(t.sparse)
}

func (t *recencyTable) growTo(length int) {
	if t.dense == nil {
		t.recencies = []Recency{0}
		t.indexes = map[Recency]uint16{}
	}
	t.dense = append(make([]uint16, 0, length), t.dense...)[:length]
	beyond := map[uint32]Recency{} // a new map, since the old one would not shrink
	for offset, recency := range t.sparse {
		if int(offset) >= length {
			beyond[offset] = recency
		} else {
			t.raiseDense([]uint32{offset}, recency)
		}
	}
	t.sparse = beyond
}
