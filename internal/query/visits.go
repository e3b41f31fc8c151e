package query

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// VisitsBytes is the memory that counting visits takes: two copies of each digit of the largest number of steps.
const VisitsBytes = 2 * 16 * PageBytes

// Visits is the [Accumulator] that counts in how many steps each user of a page was active.
type Visits struct {
	// digits has, at k, the users whose number of steps has the bit k.
	digits []*bitpage.Compressed
	// users has, at k, how many were active in k steps.
	users []int

	// counters takes the place of both until it is sealed.
	counters *counters
}

// VisitsIn returns the sequence to accumulate Visits over. All who count visits in the same steps share their results.
func VisitsIn(steps []store.Source, open int, unit calendar.Step) Sequence {
	return SequenceOf(steps, open, "visits", unit)
}

// NewVisits begins a page.
func NewVisits() *Visits { return &Visits{counters: newCounters(nil)} }

// Add counts a visit for each of the users.
func (v *Visits) Add(_ int, users *roaring.Bitmap) { v.counters.increment(users) }

// Seal gives up the scratch memory.
func (v *Visits) Seal() (bytes int) {
	v.users = v.counters.histogram(nil)
	for _, digit := range v.counters.digits {
		kept := bitpage.CompressIfSparse(digit.bitmap())
		v.digits = append(v.digits, kept)
		bytes += kept.HeapBytes()
	}
	countersPool.Put(v.counters)
	v.counters = nil
	return bytes + 8*len(v.users)
}

// Histogram returns, at each k above 0, how many users were active in k steps, among its own and one more.
func (v *Visits) Histogram(last *roaring.Bitmap) []int {
	users := append(slices.Clone(v.users), 0)
	for earlier, again := range v.histogramOf(last) {
		users[earlier] -= again
		users[earlier+1] += again
	}
	return users
}

// histogramOf returns, at k, how many of some users were active in k of its own steps.
func (v *Visits) histogramOf(users *roaring.Bitmap) []int {
	if users.GetCardinality() >= manyUsers/8 {
		c := newCounters(v.digits)
		defer countersPool.Put(c)
		return c.histogram(users)
	}
	digits := make([]*roaring.Bitmap, len(v.digits))
	for k, digit := range v.digits {
		digits[k] = digit.Among(users)
	}
	counts := make([]int, len(v.users))
	for offset := range roaring.Values(users) {
		steps := 0
		for k, digit := range digits {
			if digit.Contains(offset) {
				steps += 1 << k
			}
		}
		counts[steps]++
	}
	return counts
}

// atLeast returns the users of so many steps, among its own and a few later ones.
func (v *Visits) atLeast(count int, later []*roaring.Bitmap) *roaring.Bitmap {
	c := newCounters(v.digits)
	defer countersPool.Put(c)
	for _, users := range later {
		c.increment(users)
	}
	return c.atLeast(count)
}
