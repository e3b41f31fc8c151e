package query

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// VisitsBytes is, for each user of a page, a count, a place in a list and one in a bitmap.
const VisitsBytes = StepsByUserBytes + 7*bitpage.Bits

// Visits is the accumulator that counts each user's steps.
type Visits struct {
	// exactly has, at k, the users of k+1 steps, and ends with the most that anybody has.
	exactly []*roaring.Bitmap

	// Until it is sealed:
	seen   *roaring.Bitmap
	counts *StepsByUser
}

// NewVisits returns what begins the accumulators of one walk. They share their counts, which each leaves at zero.
func NewVisits() func() *Visits {
	var counts StepsByUser
	return func() *Visits { return &Visits{seen: roaring.New(), counts: &counts} }
}

func VisitsIn(steps []source, open int, step calendar.Step) Sequence {
	return SequenceOf(steps, open, "visits", step)
}

func (v *Visits) add(_ int, users *roaring.Bitmap) {
	counts := v.counts.withRoomFor(users)
	for offsets := range Batches(users) {
		for _, offset := range offsets {
			counts[offset]++
		}
	}
	v.seen.Or(users)
}

func (v *Visits) seal() int {
	var lists [][]uint32
	counts := *v.counts
	for offsets := range Batches(v.seen) {
		for _, offset := range offsets {
			k := int(counts[offset]) - 1
			if counts[offset] = 0; k >= len(lists) {
				lists = append(lists, make([][]uint32, k+1-len(lists))...)
			}
			lists[k] = append(lists[k], offset)
		}
	}
	for _, offsets := range lists {
		v.exactly = append(v.exactly, roaring.BitmapOf(offsets...))
	}
	v.seen, v.counts = nil, nil
	return HeapBytes(v.exactly...)
}

// atLeast returns the users of so many steps, among its own and a few later ones.
func (v *Visits) atLeast(count int, later []*roaring.Bitmap) *roaring.Bitmap {
	lately := []*roaring.Bitmap{later[0]} // at j, the users of more than j later steps
	for _, users := range later[1:] {
		lately = append(lately, roaring.New())
		for j := len(lately) - 1; j > 0; j-- {
			lately[j] = roaring.Or(lately[j], roaring.And(lately[j-1], users))
		}
		lately[0] = roaring.Or(lately[0], users)
	}
	enough := slices.Clone(v.exactly[min(count-1, len(v.exactly)):])
	for j, users := range lately {
		if earlier := count - (j + 1); earlier == 0 {
			enough = append(enough, users)
		} else if earlier > 0 && earlier <= len(v.exactly) {
			enough = append(enough, roaring.And(users, v.exactly[earlier-1]))
		}
	}
	return bitpage.Union(enough)
}
