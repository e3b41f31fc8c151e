package query

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// visitsBytes is a page for each digit, and three bytes for each user.
const visitsBytes = 16*pageBytes + 3*bitpage.Bits

// visits is the digest that counts each user's steps.
type visits struct {
	// exactly has, at k, the users of k+1 steps, and ends with the most that anybody has.
	exactly []*roaring.Bitmap

	// digits has, until it is sealed, the users whose count has each binary digit set.
	// A step then costs a few operations, and not one for each count so far.
	digits []*roaring.Bitmap
}

func newVisits() *visits { return &visits{} }

func visitsIn(steps []source, open int, step calendar.Step) sequence {
	return sequenceOf(steps, open, "visits", step)
}

func (v *visits) add(_ int, users *roaring.Bitmap) {
	for digit, carry := 0, users; !carry.IsEmpty(); digit++ {
		if digit == len(v.digits) {
			v.digits = append(v.digits, roaring.New())
		}
		next := roaring.And(v.digits[digit], carry)
		v.digits[digit].Xor(carry)
		carry = next
	}
}

func (v *visits) seal() int {
	v.sort(bitpage.Union(v.digits), len(v.digits), 0)
	v.digits = nil
	return heapBytes(v.exactly...)
}

// sort splits users, whose counts all start with the same higher digits, by the digits that are left.
func (v *visits) sort(users *roaring.Bitmap, left, count int) {
	switch {
	case users.IsEmpty():
	case left > 0:
		v.sort(roaring.AndNot(users, v.digits[left-1]), left-1, 2*count)
		v.sort(roaring.And(users, v.digits[left-1]), left-1, 2*count+1)
	default:
		for len(v.exactly) < count-1 {
			v.exactly = append(v.exactly, roaring.New())
		}
		v.exactly = append(v.exactly, users)
	}
}

// between returns the users of least to below end steps.
func (v *visits) between(least, end int) bitpage.Parts {
	return v.exactly[min(least-1, len(v.exactly)):min(end-1, len(v.exactly))]
}

// atLeast returns the users of so many steps, among its own and some later ones.
func (v *visits) atLeast(count int, later []*roaring.Bitmap) *roaring.Bitmap {
	var lately visits
	for i, users := range later {
		lately.add(i, users)
	}
	lately.seal()
	enough := slices.Concat(v.from(count), lately.from(count))
	for k, users := range lately.between(1, count) {
		for _, earlier := range v.between(count-(k+1), count) {
			enough = append(enough, roaring.And(users, earlier))
		}
	}
	return bitpage.Union(enough)
}

// from returns the users of at least so many steps.
func (v *visits) from(least int) bitpage.Parts { return v.exactly[min(least-1, len(v.exactly)):] }
