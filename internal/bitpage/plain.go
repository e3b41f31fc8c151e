package bitpage

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
)

// Redis counts from the most significant bit of a byte and roaring from the
// least, so a word of one is a reversed big-endian word of the other.

type pageWords [Bits / 64]uint64

var wordPool = sync.Pool{New: func() any { return new(pageWords) }}

// EncodePlain returns the first size bytes of the Redis bitmap of one page's users.
func EncodePlain(users *roaring.Bitmap, size int) []byte {
	words := wordPool.Get().(*pageWords)
	defer wordPool.Put(words)
	clear(words[:])
	users.WriteDenseTo(words[:])
	encoded := make([]byte, (size+7)/8*8)
	for i, word := range words[:len(encoded)/8] {
		if word != 0 {
			binary.BigEndian.PutUint64(encoded[i*8:], bits.Reverse64(word))
		}
	}
	return encoded[:size]
}

// DecodePlain reads a Redis bitmap of at most a page's length.
func DecodePlain(value string) (*roaring.Bitmap, error) {
	if len(value) > PlainBytes {
		return nil, fmt.Errorf("its %d bytes are more than a page", len(value))
	}
	pooled := wordPool.Get().(*pageWords)
	defer wordPool.Put(pooled)
	words := pooled[:(len(value)+7)/8]
	for i := range len(value) / 8 {
		words[i] = bits.Reverse64(binary.BigEndian.Uint64([]byte(value[i*8 : i*8+8])))
	}
	if len(value)%8 != 0 {
		var tail [8]byte
		copy(tail[:], value[len(value)/8*8:])
		words[len(words)-1] = bits.Reverse64(binary.BigEndian.Uint64(tail[:]))
	}
	return roaring.FromDense(words, true), nil
}
