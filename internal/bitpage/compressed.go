package bitpage

import (
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/ident"
)

// Compressed is some users of a page in little memory, for keeping. It never changes.
//
// Roaring takes 2 or 3 bytes for each user who has few neighbours. Elias-Fano coding takes 6 bits where one user
// in 20 is present, and 9 for one in 100, and can still find a few users without decoding the others.
type Compressed struct {
	// bitmap takes the place of the rest where it is no larger.
	bitmap *roaring.Bitmap

	count int
	// lows has the lowest lowBits of each offset, in order. The other bits are its group.
	lowBits uint
	lows    []uint64
	// groups has, for each group in order, a 1 for each of its users and then a 0.
	groups []uint64
}

// Uncompressed keeps a bitmap as it is. That must not change afterwards.
func Uncompressed(users *roaring.Bitmap) *Compressed { return &Compressed{bitmap: users} }

// Compress returns the users in whichever form is smaller. It may keep the bitmap, which must not change afterwards.
func Compress(users *roaring.Bitmap) *Compressed {
	if users.IsEmpty() {
		return Uncompressed(users)
	}
	count, last := int(users.GetCardinality()), int(users.Maximum())
	lowBits := uint(bits.Len(uint((last+1)/count)) - 1)
	lowWords := count*int(lowBits)/64 + 2 // so that the word after any value's can be read and written
	groupWords := (count+last>>lowBits)/64 + 1
	if 8*int64(lowWords+groupWords) > ident.BitmapHeapBytes(users)*3/4 {
		return Uncompressed(users)
	}

	c := &Compressed{lowBits: lowBits, lows: make([]uint64, lowWords), groups: make([]uint64, groupWords)}
	for offsets := range Batches(users) {
		c.add(offsets)
	}
	return c
}

// add appends ascending offsets. It only stores the words that it is filling, since loading them back is slow.
func (c *Compressed) add(offsets []uint32) {
	index, lowBits := uint(c.count), c.lowBits%32
	lows, groups := c.lows, c.groups
	lowWord := lows[index*lowBits/64]
	groupAt := (uint(offsets[0])>>lowBits + index) / 64
	groupWord := groups[groupAt]
	for _, offset := range offsets {
		low, at := uint64(offset)&(1<<lowBits-1), index*lowBits
		lowWord |= low << (at % 64)
		lows[at/64] = lowWord
		if at%64+lowBits >= 64 {
			lowWord = low >> (64 - at%64)
		}

		one := uint(offset)>>lowBits + index
		if one/64 != groupAt {
			groupWord = 0
		}
		groupAt = one / 64
		groupWord |= 1 << (one % 64)
		groups[groupAt] = groupWord
		index++
	}
	lows[index*lowBits/64] = lowWord
	c.count = int(index)
}

// CompressIfSparse is Compress for users who are needed whole again and again. It
// leaves dense ones as they are, since decoding those would cost more than it saves.
func CompressIfSparse(users *roaring.Bitmap) *Compressed {
	if stats := users.Stats(); 2*stats.ArrayContainerValues < stats.Cardinality {
		return Uncompressed(users)
	}
	return Compress(users)
}

// Len returns the number of users.
func (c *Compressed) Len() int {
	if c.bitmap != nil {
		return int(c.bitmap.GetCardinality())
	}
	return c.count
}

// HeapBytes estimates the memory that the users take.
func (c *Compressed) HeapBytes() int {
	const headerBytes = 80
	if c.bitmap != nil {
		return headerBytes + int(ident.BitmapHeapBytes(c.bitmap))
	}
	return headerBytes + 8*(len(c.lows)+len(c.groups))
}

// Bitmap returns the users. The caller must not change it.
func (c *Compressed) Bitmap() *roaring.Bitmap {
	if c.bitmap != nil {
		return c.bitmap
	}
	users := roaring.New()
	batch := make([]uint32, 0, min(c.count, batchUsers)+64)
	index := 0
	for i, word := range c.groups {
		for ; word != 0; word &= word - 1 {
			group := i*64 + bits.TrailingZeros64(word) - index
			batch = append(batch, uint32(group)<<c.lowBits|c.low(index))
			index++
		}
		if len(batch) >= batchUsers {
			users.AddMany(batch)
			batch = batch[:0]
		}
	}
	users.AddMany(batch)
	return users
}

// Among returns those of the users who are also in a bitmap. It is fast if that is small.
func (c *Compressed) Among(few *roaring.Bitmap) *roaring.Bitmap {
	if c.bitmap != nil {
		return roaring.And(c.bitmap, few)
	}
	found := roaring.New()
	word, zerosBefore := 0, 0
	for offset := range roaring.Values(few) {
		// A group begins after as many zeros as its number.
		group := int(offset >> c.lowBits)
		for word < len(c.groups) && zerosBefore+bits.OnesCount64(^c.groups[word]) < group {
			zerosBefore += bits.OnesCount64(^c.groups[word])
			word++
		}
		if word == len(c.groups) {
			break
		}
		at := word*64 + afterOnes(^c.groups[word], group-zerosBefore)
		for ; at/64 < len(c.groups) && c.groups[at/64]>>(at%64)&1 == 1; at++ {
			if c.low(at-group) == offset&(1<<c.lowBits-1) {
				found.Add(offset)
				break
			}
		}
	}
	return found
}

func (c *Compressed) low(index int) uint32 {
	at := uint(index) * c.lowBits
	both := c.lows[at/64]>>(at%64) | c.lows[at/64+1]<<(64-at%64)
	return uint32(both) & (1<<c.lowBits - 1)
}

// afterOnes returns the place that follows the word's first so many ones.
func afterOnes(word uint64, ones int) int {
	if ones == 0 {
		return 0
	}
	for range ones - 1 {
		word &= word - 1
	}
	return bits.TrailingZeros64(word) + 1
}
