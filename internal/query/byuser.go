package query

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// stepsByUserBytes is the most memory that a stepsByUser takes.
const stepsByUserBytes = 2 * bitpage.Bits

// stepsByUser has a number for each user of a page, by offset: a step plus one, and 0 for none.
// It ends after the block of its last user.
type stepsByUser []uint16

// withRoomFor grows the slice as far as the users need, and returns it.
func (s *stepsByUser) withRoomFor(users *roaring.Bitmap) stepsByUser {
	if !users.IsEmpty() && int(users.Maximum()) >= len(*s) {
		grown := make(stepsByUser, (users.Maximum()/blockUsers+1)*blockUsers)
		copy(grown, *s)
		*s = grown
	}
	return *s
}

// note gives the users a step.
func (s *stepsByUser) note(users *roaring.Bitmap, step int) {
	steps := s.withRoomFor(users)
	for offsets := range bitpage.Batches(users) {
		for _, offset := range offsets {
			steps[offset] = uint16(step + 1)
		}
	}
}

// histogram returns, for each of so many steps, how many of the users have it.
func (s stepsByUser) histogram(users *roaring.Bitmap, steps int) []int32 {
	counts := make([]int32, 1+steps)
	for offsets := range bitpage.Batches(users) {
		for _, offset := range offsets {
			if int(offset) < len(s) {
				counts[s[offset]]++
			}
		}
	}
	return counts[1:]
}
