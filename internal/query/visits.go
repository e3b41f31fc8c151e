package query

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// VisitsBytes is the memory that counting visits takes: for each user
// of a page, a count, a place in a list and one in a bitmap.
const VisitsBytes = StepsByUserBytes + 7*bitpage.Bits

// Visits is the [Accumulator] that counts in how many steps each user of a page was active.
type Visits struct {
	// Exactly has, at k, the users of k+1 steps, and ends with the most that anybody has. Seal sets it.
	Exactly []*roaring.Bitmap

	// These are nil once it is sealed.
	seen   *roaring.Bitmap
	counts *StepsByUser
}

// VisitsIn returns the sequence to accumulate Visits over. All who count visits in the same steps share their results.
func VisitsIn(steps []store.Source, open int, unit calendar.Step) Sequence {
	return SequenceOf(steps, open, "visits", unit)
}

// NewVisits returns the function that begins each page of one [Accumulate].
// The pages share the memory of their counts, which each leaves at zero.
func NewVisits() func() *Visits {
	var counts StepsByUser
	return func() *Visits { return &Visits{seen: roaring.New(), counts: &counts} }
}

// Add counts a visit for each of the users.
func (v *Visits) Add(_ int, users *roaring.Bitmap) {
	counts := v.counts.WithRoomFor(users)
	for offsets := range Batches(users) {
		for _, offset := range offsets {
			counts[offset]++
		}
	}
	v.seen.Or(users)
}

// Seal sorts the users by their counts.
func (v *Visits) Seal() int {
	var lists [][]uint32
	counts := *v.counts
	for offsets := range Batches(v.seen) {
		for _, offset := range offsets {
			k := int(counts[offset]) - 1
			counts[offset] = 0
			for len(lists) <= k {
				lists = append(lists, nil)
			}
			lists[k] = append(lists[k], offset)
		}
	}
	for _, offsets := range lists {
		v.Exactly = append(v.Exactly, roaring.BitmapOf(offsets...))
	}
	v.seen = nil
	v.counts = nil
	return HeapBytes(v.Exactly...)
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
	enough := slices.Clone(v.Exactly[min(count-1, len(v.Exactly)):])
	for j, users := range lately {
		earlier := count - (j + 1) // the steps that these users need among the closed ones
		if earlier == 0 {
			enough = append(enough, users)
		} else if earlier > 0 && earlier <= len(v.Exactly) {
			enough = append(enough, roaring.And(users, v.Exactly[earlier-1]))
		}
	}
	return bitpage.Union(enough)
}
