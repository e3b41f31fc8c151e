package query

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// visitsBytes is, for each user of a page, a count, a place in a list and one in a bitmap.
const visitsBytes = stepsByUserBytes + 7*bitpage.Bits

// visits is the accumulator that counts each user's steps.
type visits struct {
	// exactly has, at k, the users of k+1 steps, and ends with the most that anybody has.
	exactly []*roaring.Bitmap

	// Until it is sealed:
	seen   *roaring.Bitmap
	counts *stepsByUser
}

// newVisits returns what begins the accumulators of one walk. They share their counts, which each leaves at zero.
func newVisits() func() *visits {
	var counts stepsByUser
	return func() *visits { return &visits{seen: roaring.New(), counts: &counts} }
}

func visitsIn(steps []source, open int, step calendar.Step) sequence {
	return sequenceOf(steps, open, "visits", step)
}

func (v *visits) add(_ int, users *roaring.Bitmap) {
	counts := v.counts.withRoomFor(users)
	for offsets := range batches(users) {
		for _, offset := range offsets {
			counts[offset]++
		}
	}
	v.seen.Or(users)
}

func (v *visits) seal() int {
	var lists [][]uint32
	counts := *v.counts
	for offsets := range batches(v.seen) {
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
	return heapBytes(v.exactly...)
}

// atLeast returns the users of so many steps, among its own and a few later ones.
func (v *visits) atLeast(count int, later []*roaring.Bitmap) *roaring.Bitmap {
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
