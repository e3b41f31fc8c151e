package query

import (
	"math/bits"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// dense is users of a page with a bit for each offset. It is scratch memory, in which many users
// are joined and counted without allocating, and several times as fast as in roaring's arrays.
type dense []uint64

// pageWords is the length of a dense that has room for a whole page.
const pageWords = bitpage.Bits / 64

// manyUsers is from how many users on a pass over a dense page is cheaper than a step for each user.
const manyUsers = 4096

// mostDenseSteps is how many steps of a page a question may hold in dense form.
const mostDenseSteps = 128

// wordsFor returns the length of a dense that has room for the users, in whole blocks.
func wordsFor(users *roaring.Bitmap) int {
	const blockWords = blockUsers / 64
	return (int(users.DenseSize()) + blockWords - 1) / blockWords * blockWords
}

// set makes d so many words long, with just these users. They must fit.
func (d *dense) set(users *roaring.Bitmap, words int) {
	*d = zeroed(*d, words)
	users.WriteDenseTo(*d)
}

// grow adds empty words until d has so many.
func (d *dense) grow(words int) {
	if words > len(*d) {
		*d = append(*d, make(dense, words-len(*d))...)
	}
}

// add puts in the users of another.
func (d *dense) add(other dense) {
	d.grow(len(other))
	words := (*d)[:len(other)]
	for i, word := range other {
		words[i] |= word
	}
}

// addFew puts in some users, who must fit.
func (d dense) addFew(users bitpage.Offsets) { users.SetIn(d) }

// addNew puts in some users, and returns those whom d did not have.
func (d *dense) addNew(users *roaring.Bitmap) *roaring.Bitmap {
	d.grow(wordsFor(users))
	words := *d
	if users.GetCardinality() < manyUsers {
		fresh := roaring.New()
		for offset := range roaring.Values(users) {
			if bit := uint64(1) << (offset % 64); words[offset/64]&bit == 0 {
				words[offset/64] |= bit
				fresh.Add(offset)
			}
		}
		return fresh
	}
	scratch := newDense()
	defer densePool.Put(scratch)
	scratch.set(users, len(words))
	fresh := (*scratch)[:len(words)]
	for i, word := range words {
		words[i] = word | fresh[i]
		fresh[i] &^= word
	}
	return fresh.bitmap()
}

// count returns how many of some users d has.
func (d dense) count(users *roaring.Bitmap) (count int) {
	for offsets := range bitpage.Batches(users) {
		for _, offset := range offsets {
			if int(offset/64) < len(d) {
				count += int(d[offset/64] >> (offset % 64) & 1)
			}
		}
	}
	return count
}

func (d dense) bitmap() *roaring.Bitmap { return roaring.FromDense(d, true) }

func zeroed[S ~[]T, T any](room S, length int) S { return append(room[:0], make(S, length)...) }

func inBoth(a, b []uint64) (count int) {
	b = b[:len(a)]
	for i, word := range a {
		count += bits.OnesCount64(word & b[i])
	}
	return count
}

var densePool = sync.Pool{New: func() any { return new(dense) }}

// newDense returns one without words. The caller may give it to densePool.
func newDense() *dense {
	d := densePool.Get().(*dense)
	*d = (*d)[:0]
	return d
}

// Overlaps returns how many of the users are in each of some other bitmaps.
// Where both are sparse that is much faster than roaring, which merges their arrays.
func Overlaps(users *roaring.Bitmap, others ...*roaring.Bitmap) []int {
	counts := make([]int, len(others))
	isSparse := users.Stats().ArrayContainerValues >= manyUsers/8
	scratch := newDense()
	defer densePool.Put(scratch)
	for i, other := range others {
		// Roaring is fast if either is dense, or if one is far smaller.
		if !isSparse || other.Stats().BitmapContainers > 0 || other.GetCardinality() > 16*users.GetCardinality() {
			counts[i] = int(users.AndCardinality(other))
			continue
		}
		if len(*scratch) == 0 {
			scratch.set(users, wordsFor(users))
		}
		counts[i] = scratch.count(other)
	}
	return counts
}
