package query

import (
	"math/bits"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// counters is scratch memory with a number for each user of a page. The numbers are kept
// by binary digit, so that one instruction adds or compares those of 64 users.
type counters struct {
	// digits has, at k, the users whose number has the bit k. Each is so many words long.
	digits []dense
	words  int
	carry  dense
}

var countersPool = sync.Pool{New: func() any { return new(counters) }}

// newCounters returns counters that have the given digits. The caller may give them to countersPool.
func newCounters(digits []*bitpage.Compressed) *counters {
	c := countersPool.Get().(*counters)
	c.digits = c.digits[:0]
	c.words = 0
	for k, digit := range digits {
		users := digit.Bitmap()
		c.makeRoomFor(users)
		users.WriteDenseTo(c.digit(k))
	}
	return c
}

func (c *counters) makeRoomFor(users *roaring.Bitmap) {
	c.words = max(c.words, wordsFor(users))
	for k := range c.digits {
		c.digits[k].grow(c.words)
	}
}

// digit returns one of the digits, or begins the next.
func (c *counters) digit(k int) dense {
	if k == len(c.digits) {
		var room dense
		if k < cap(c.digits) {
			room = c.digits[:k+1][k]
		}
		c.digits = append(c.digits, zeroed(room, c.words))
	}
	return c.digits[k]
}

// increment adds 1 to the number of each of the users.
func (c *counters) increment(users *roaring.Bitmap) {
	c.makeRoomFor(users)
	if users.GetCardinality() < manyUsers {
		for offset := range roaring.Values(users) {
			for k, carry := 0, uint64(1)<<(offset%64); carry != 0; k++ {
				word := &c.digit(k)[offset/64]
				*word, carry = *word^carry, *word&carry
			}
		}
		return
	}
	c.carry.set(users, c.words)
	for k, anyCarry := 0, true; anyCarry; k++ {
		anyCarry = addDigit(c.digit(k), c.carry)
	}
}

// addDigit adds carry to a digit, leaves in it what is carried to the next, and reports whether there is any.
func addDigit(digit, carry dense) bool {
	var all uint64
	carry = carry[:len(digit)]
	for i, word := range digit {
		added := carry[i]
		digit[i] = word ^ added
		carry[i] = word & added
		all |= word & added
	}
	return all != 0
}

// atLeast returns the users whose number is not below one that is above 0.
func (c *counters) atLeast(least int) *roaring.Bitmap {
	if bits.Len(uint(least)) > len(c.digits) {
		return roaring.New()
	}
	// From the lowest 1 of least upwards, enough has the users whose digits so far reach those of least.
	lowest := bits.TrailingZeros(uint(least))
	c.carry = append(c.carry[:0], c.digits[lowest]...)
	enough := c.carry
	for k := lowest + 1; k < len(c.digits); k++ {
		isNeeded := least>>k&1 == 1
		for i, word := range c.digits[k] {
			if isNeeded {
				enough[i] &= word
			} else {
				enough[i] |= word
			}
		}
	}
	return enough.bitmap()
}

// histogram returns, at each number, how many of some users have it. Nil stands for all whose number is above 0.
func (c *counters) histogram(users *roaring.Bitmap) []int {
	if users != nil {
		c.makeRoomFor(users)
		c.carry.set(users, c.words)
	} else {
		c.carry = zeroed(c.carry, c.words)
		for _, digit := range c.digits {
			for i, word := range digit {
				c.carry[i] |= word
			}
		}
	}
	counts := make([]int, 1<<len(c.digits))
	for start := 0; start < c.words; start += len(wordRun{}) {
		if run := (*wordRun)(c.carry[start:]); *run != (wordRun{}) {
			c.countRun(counts, run, start, len(c.digits)-1)
		}
	}
	return counts
}

// wordRun is a part of a dense that is small enough for the stack, and for skipping where it is empty.
type wordRun [64]uint64

// countRun sorts some users, from the word start on, by the digit k and those below. It overwrites them.
func (c *counters) countRun(counts []int, users *wordRun, start, k int) {
	if k < 0 {
		for _, word := range users {
			counts[0] += bits.OnesCount64(word)
		}
		return
	}
	digit := (*wordRun)(c.digits[k][start:])
	var ones wordRun
	var anyOne, anyZero uint64
	for i := range users {
		one, zero := users[i]&digit[i], users[i]&^digit[i]
		ones[i], users[i] = one, zero
		anyOne |= one
		anyZero |= zero
	}
	if anyZero != 0 {
		c.countRun(counts, users, start, k-1)
	}
	if anyOne != 0 {
		*users = ones
		c.countRun(counts[1<<k:], users, start, k-1)
	}
}
