// Package bitpage places users in lanes and pages, and joins and encodes the
// pages. It knows no Redis.
//
// A page is stored in one of three forms: as a Redis bitmap (plain.go), as a checksummed roaring
// bitmap (packed.go), or as a few offsets in a sheet that it shares with other events (sheet.go).
package bitpage

import (
	"cmp"
	"iter"
	"math/bits"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/ident"
)

// Bits is how many users a page holds. As a plain bitmap that just fits
// Redis's 128 KiB allocation class.
const Bits = 15 << 16

// Lane is one hash tag. All keys of a lane live on one shard, so a script may
// use any of them.
type Lane uint8

const (
	// SmallLanes is the number of lanes that share the pages of small IDs. The rest are the dictionary's partitions.
	SmallLanes = 16
	// Partitions is the number of lanes that hold names.
	Partitions = 8
	// Lanes is the number of lanes that hold pages.
	Lanes Lane = SmallLanes + Partitions
	// MetaLane describes the namespace, and holds no pages.
	MetaLane = Lanes
)

var laneTags = func() (tags [Lanes + 1]string) {
	for lane := range Lanes {
		if lane.HoldsNames() {
			tags[lane] = "n" + strconv.Itoa(lane.Partition())
		} else {
			tags[lane] = "i" + strconv.Itoa(int(lane))
		}
	}
	tags[MetaLane] = "meta"
	return tags
}()

func (l Lane) String() string { return laneTags[l] }

// HoldsNames reports whether the lane's bits are ordinals of the dictionary.
func (l Lane) HoldsNames() bool { return l >= SmallLanes }

// Partition numbers the lanes that hold names, from 0.
func (l Lane) Partition() int { return int(l - SmallLanes) }

// PartitionLane is the inverse of [Lane.Partition].
func PartitionLane(partition int) Lane { return SmallLanes + Lane(partition) }

// NameLane returns the lane whose dictionary has the name. The hash picks only the lane,
// never the bit, so two users never share a bit.
func NameLane(name string) Lane { return PartitionLane(int(xxhash.Sum64String(name) % Partitions)) }

// LaneOf returns the one lane that has anything to do with a user.
func LaneOf(id string) Lane {
	if small, ok := ident.Small(id); ok {
		return SmallBit(small).Page.Lane
	}
	return NameLane(id)
}

// LaneSet has a bit for each lane that holds pages.
type LaneSet uint32

// AllLanes is every lane that holds pages.
const AllLanes LaneSet = 1<<Lanes - 1

// SmallIDLanes is the lanes that hold no names.
const SmallIDLanes LaneSet = 1<<SmallLanes - 1

// Set returns the set of the lane alone.
func (l Lane) Set() LaneSet { return 1 << l }

// Len returns the number of lanes.
func (s LaneSet) Len() int { return bits.OnesCount32(uint32(s)) }

// All yields the lanes in order.
func (s LaneSet) All() iter.Seq[Lane] {
	return func(yield func(Lane) bool) {
		for lane := range Lanes {
			if s&lane.Set() != 0 && !yield(lane) {
				return
			}
		}
	}
}

// Page is Bits consecutive small IDs, or ordinals of one partition.
type Page struct {
	Lane   Lane
	Number uint16
}

// Base is the small ID or ordinal of the page's offset 0.
func (p Page) Base() uint32 { return uint32(p.Number) * Bits }

// Compare orders small IDs ascending, then names by partition and ordinal.
func (p Page) Compare(other Page) int {
	// The lanes of small IDs count as one, since they take the page numbers in turn.
	byLane := cmp.Compare(max(p.Lane, SmallLanes-1), max(other.Lane, SmallLanes-1))
	return cmp.Or(byLane, cmp.Compare(p.Number, other.Number))
}

// Bit is one user's place.
type Bit struct {
	Page   Page
	Offset uint32
}

// SmallBit returns the place of a small ID.
func SmallBit(id uint32) Bit { return BitIn(Lane(id/Bits%SmallLanes), id) }

// BitIn returns the place of a small ID or an ordinal of the lane.
func BitIn(lane Lane, position uint32) Bit {
	return Bit{Page{lane, uint16(position / Bits)}, position % Bits}
}

// Pages is a set of users as offsets by page.
type Pages map[Page]*roaring.Bitmap

// Add puts one user in.
func (p Pages) Add(bit Bit) {
	offsets := p[bit.Page]
	if offsets == nil {
		offsets = roaring.New()
		p[bit.Page] = offsets
	}
	offsets.Add(bit.Offset)
}

// Split returns the small IDs of users by page.
func Split(users *ident.Users) Pages {
	pages := Pages{}
	if users.Small.GetCardinality() <= 256 {
		for id := range roaring.Values(&users.Small) {
			pages.Add(SmallBit(id))
		}
		return pages
	}
	for next := int64(users.Small.Minimum()); next >= 0; {
		page := SmallBit(uint32(next)).Page
		base := int64(page.Base())
		mask := roaring.New()
		mask.AddRange(uint64(base), uint64(base+Bits))
		pages[page] = roaring.AddOffset64(roaring.And(&users.Small, mask), -base)
		next = users.Small.NextValue(uint32(base + Bits))
	}
	return pages
}
