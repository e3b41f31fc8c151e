package query

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

const newcomersBytes = 2*bitpage.Bits + pageBytes

// newcomers knows in which step each user of one page was first seen.
type newcomers struct {
	seen *roaring.Bitmap
	// cohort is the step plus one by offset, or 0 for a user who is in no cohort.
	cohort []uint16
}

// begin starts a page with the users from before the first step.
func (n *newcomers) begin(earlier *roaring.Bitmap) {
	n.seen, n.cohort = earlier.Clone(), n.cohort[:0]
}

// join puts those of the users who are new into a step's cohort, and returns how many.
func (n *newcomers) join(step int, users *roaring.Bitmap) int {
	fresh := roaring.AndNot(users, n.seen)
	if fresh.IsEmpty() {
		return 0
	}
	n.seen.Or(fresh)
	n.cohort = append(n.cohort, make([]uint16, max(0, int(fresh.Maximum())+1-len(n.cohort)))...)
	for offsets := range batches(fresh) {
		for _, offset := range offsets {
			n.cohort[offset] = uint16(step + 1)
		}
	}
	return int(fresh.GetCardinality())
}

// tally counts the users who returned in a step.
func (n *newcomers) tally(cohorts []Cohort, step int, users *roaring.Bitmap) {
	var returned [maxCohorts + 1]int
	for offsets := range batches(users) {
		for _, offset := range offsets {
			if int(offset) < len(n.cohort) {
				returned[n.cohort[offset]]++
			}
		}
	}
	for i, count := range returned[1 : step+2] {
		cohorts[i].Returned[step-i] += count
	}
}

// batches yields the users in ascending runs, which is several times as fast
// as one by one. Each run overwrites the one before.
func batches(users *roaring.Bitmap) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		offsets, all := make([]uint32, min(users.GetCardinality(), 1024)), users.ManyIterator()
		for n := all.NextMany(offsets); n > 0 && yield(offsets[:n]); {
			n = all.NextMany(offsets)
		}
	}
}
