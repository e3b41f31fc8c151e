package bitpage

import (
	"math/bits"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
)

// gatherer joins many lists of offsets in time that grows only with their length. It is empty between two uses.
type gatherer struct {
	words [Bits / 64]uint64
	// used has a bit for each word that is not zero, so that a few users cost no pass over the whole page.
	used [Bits / 64 / 64]uint64
	// sorted is kept for its capacity.
	sorted []uint32
}

var gatherers = sync.Pool{New: func() any { return new(gatherer) }}

// add returns how many offsets the lists have, with repeats.
func (g *gatherer) add(lists []Offsets) (count int) {
	for _, list := range lists {
		for i := range list.Len() {
			offset := list.At(i)
			word := offset / 64
			g.words[word] |= 1 << (offset % 64)
			g.used[word/64] |= 1 << (word % 64)
		}
		count += list.Len()
	}
	return count
}

// take empties the gatherer, and returns its offsets in order. They are valid until it is next used.
func (g *gatherer) take() []uint32 {
	g.sorted = g.sorted[:0]
	for i, used := range &g.used {
		for ; used != 0; used &= used - 1 {
			at := 64*i + bits.TrailingZeros64(used)
			for word := g.words[at]; word != 0; word &= word - 1 {
				g.sorted = append(g.sorted, uint32(64*at+bits.TrailingZeros64(word)))
			}
			g.words[at] = 0
		}
	}
	clear(g.used[:])
	return g.sorted
}

// BitmapOfAll returns the users in any of the lists.
func BitmapOfAll(lists []Offsets) *roaring.Bitmap {
	const manyUsers = 4096 // past which converting the whole page is faster
	g := gatherers.Get().(*gatherer)
	defer gatherers.Put(g)
	if g.add(lists) < manyUsers {
		return roaring.BitmapOf(g.take()...)
	}
	users := roaring.FromDense(g.words[:], true)
	clear(g.words[:])
	clear(g.used[:])
	return users
}

// OffsetsOfAll returns the users in any of the lists, which may be one of them.
func OffsetsOfAll(lists []Offsets) Offsets {
	switch len(lists) {
	case 0:
		return ""
	case 1:
		return lists[0]
	case 2:
		return lists[0].Or(lists[1])
	}
	g := gatherers.Get().(*gatherer)
	defer gatherers.Put(g)
	g.add(lists)
	return encodeOffsets(g.take())
}
