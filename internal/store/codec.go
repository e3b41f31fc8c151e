package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"
)

const (
	// A packed value is this, the XXH64 of the rest, and a portable roaring bitmap.
	packedMagic = "RCP" + format
	headerBytes = len(packedMagic) + 8
	pageBytes   = PageBits / 8
	// maxValueBytes leaves room for the headers of a full packed page.
	maxValueBytes = pageBytes + 1024
)

// packedPage is a decoded packed value. The zero value is a missing key.
type packedPage struct {
	header string
	users  *roaring.Bitmap
}

func (p packedPage) has(offset uint32) bool { return p.users != nil && p.users.Contains(offset) }

// with returns a new bitmap of the page's users and some more.
func (p packedPage) with(users *roaring.Bitmap) *roaring.Bitmap {
	if p.users == nil {
		return users.Clone()
	}
	return roaring.Or(p.users, users)
}

// adding returns the page's value with some more users, or nil if it has them all.
func (p packedPage) adding(users *roaring.Bitmap) []byte {
	merged := p.with(users)
	if merged.IsEmpty() || (p.users != nil && merged.GetCardinality() == p.users.GetCardinality()) {
		return nil
	}
	return encodePacked(merged)
}

// encodePacked may change how users is held, so it needs a bitmap of its own.
func encodePacked(users *roaring.Bitmap) []byte {
	users.RunOptimize()
	value := bytes.NewBuffer(make([]byte, headerBytes, headerBytes+int(users.GetSerializedSizeInBytes())))
	_, _ = users.WriteTo(value) // a bytes.Buffer takes everything
	encoded := value.Bytes()
	copy(encoded, packedMagic)
	binary.BigEndian.PutUint64(encoded[len(packedMagic):], xxhash.Sum64(encoded[headerBytes:]))
	return encoded
}

func decodePacked(value string) (packedPage, error) {
	if value == "" {
		return packedPage{}, nil
	}
	if len(value) < headerBytes || !strings.HasPrefix(value, packedMagic) {
		return packedPage{}, errors.New("it is not a packed page")
	}
	header, body := strings.Clone(value[:headerBytes]), value[headerBytes:]
	if binary.BigEndian.Uint64([]byte(header[len(packedMagic):])) != xxhash.Sum64String(body) {
		return packedPage{}, errors.New("its content does not match its hash")
	}
	users := roaring.New()
	if _, err := users.ReadFrom(strings.NewReader(body)); err != nil {
		return packedPage{}, err
	}
	if err := validate(users, body); err != nil {
		return packedPage{}, err
	}
	if !users.IsEmpty() && users.Maximum() >= PageBits {
		return packedPage{}, fmt.Errorf("offset %d is past the end of a page", users.Maximum())
	}
	return packedPage{header, users}, nil
}

// Redis counts from the most significant bit of a byte and roaring from the
// least, so a word of one is a reversed big-endian word of the other.

type pageWords [PageBits / 64]uint64

var wordPool = sync.Pool{New: func() any { return new(pageWords) }}

// encodePlain returns the first size bytes of the Redis bitmap of one page's users.
func encodePlain(users *roaring.Bitmap, size int) []byte {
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

// decodePlain reads a Redis bitmap of at most a page's length.
func decodePlain(value string) (*roaring.Bitmap, error) {
	if len(value) > pageBytes {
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
