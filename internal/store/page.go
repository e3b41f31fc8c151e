package store

import (
	"cmp"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// PageBits is how many users a page holds. As a plain bitmap that just fits
// Redis's 128 KiB allocation class.
const PageBits = 15 << 16

// Lane is one hash tag. All keys of a lane live on one shard, so a script may
// use any of them.
type Lane uint8

const (
	// smallLanes share the pages of small IDs. The rest are the dictionary's partitions.
	smallLanes = 16
	// Partitions is the number of lanes that hold names.
	Partitions = 8
	// Lanes is the number of lanes that hold pages.
	Lanes Lane = smallLanes + Partitions

	metaLane = Lanes
)

var laneTags = func() (tags [Lanes + 1]string) {
	for lane := range Lanes {
		if tags[lane] = "i" + strconv.Itoa(int(lane)); lane.HoldsNames() {
			tags[lane] = "n" + strconv.Itoa(lane.partition())
		}
	}
	tags[metaLane] = "meta"
	return tags
}()

func (l Lane) String() string { return laneTags[l] }

// HoldsNames reports whether the lane's bits are ordinals of the dictionary.
func (l Lane) HoldsNames() bool { return l >= smallLanes }

func (l Lane) partition() int { return int(l - smallLanes) }

func partitionLane(partition int) Lane { return smallLanes + Lane(partition) }

// nameLane picks the partition, never the bit, so two users never share one.
func nameLane(name string) Lane { return partitionLane(int(xxhash.Sum64String(name) % Partitions)) }

// LaneOf returns the one lane that has anything to do with a user.
func LaneOf(id string) Lane {
	if small, ok := ident.Small(id); ok {
		return SmallBit(small).Page.Lane
	}
	return nameLane(id)
}

// Page is PageBits consecutive small IDs, or ordinals of one partition.
type Page struct {
	Lane   Lane
	Number uint16
}

// Base is the small ID or ordinal of the page's offset 0.
func (p Page) Base() uint32 { return uint32(p.Number) * PageBits }

// Compare orders small IDs ascending, then names by partition and ordinal.
func (p Page) Compare(other Page) int {
	return cmp.Or(cmp.Compare(max(p.Lane, smallLanes-1), max(other.Lane, smallLanes-1)), cmp.Compare(p.Number, other.Number))
}

// Bit is one user's place.
type Bit struct {
	Page   Page
	Offset uint32
}

// SmallBit returns the place of a small ID.
func SmallBit(id uint32) Bit { return bitIn(Lane(id/PageBits%smallLanes), id) }

func bitIn(lane Lane, position uint32) Bit {
	return Bit{Page{lane, uint16(position / PageBits)}, position % PageBits}
}

// Ref names one page of one bucket of one event.
type Ref struct {
	Event  string
	Page   Page
	Bucket calendar.Bucket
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
		mask.AddRange(uint64(base), uint64(base+PageBits))
		pages[page] = roaring.AddOffset64(roaring.And(&users.Small, mask), -base)
		next = users.Small.NextValue(uint32(base + PageBits))
	}
	return pages
}
