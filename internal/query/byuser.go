package query

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// StepsByUserBytes is the most memory that a StepsByUser takes.
const StepsByUserBytes = 2 * bitpage.Bits

// StepsByUser has a number for each user of a page, by offset: a step plus one or a
// number of steps, and 0 for none. It ends after the block of its last user.
type StepsByUser []uint16

// WithRoomFor grows the slice as far as the users need, and returns it.
func (s *StepsByUser) WithRoomFor(users *roaring.Bitmap) StepsByUser {
	if !users.IsEmpty() && int(users.Maximum()) >= len(*s) {
		grown := make(StepsByUser, (users.Maximum()/blockUsers+1)*blockUsers)
		copy(grown, *s)
		*s = grown
	}
	return *s
}

// note gives the users a step.
func (s *StepsByUser) note(users *roaring.Bitmap, step int) {
	steps := s.WithRoomFor(users)
	for offsets := range Batches(users) {
		for _, offset := range offsets {
			steps[offset] = uint16(step + 1)
		}
	}
}

// histogram returns, for each of so many steps, how many of the users have it.
func (s StepsByUser) histogram(users *roaring.Bitmap, steps int) []int32 {
	counts := make([]int32, 1+steps)
	for offsets := range Batches(users) {
		for _, offset := range offsets {
			if int(offset) < len(s) {
				counts[s[offset]]++
			}
		}
	}
	return counts[1:]
}

// Batches yields the users' offsets in ascending runs, which is several times as fast
// as one by one. Each run overwrites the one before.
func Batches(users *roaring.Bitmap) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		offsets := make([]uint32, min(users.GetCardinality(), 1024))
		all := users.ManyIterator()
		for {
			n := all.NextMany(offsets)
			if n == 0 || !yield(offsets[:n]) {
				return
			}
		}
	}
}
