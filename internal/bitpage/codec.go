package bitpage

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
	packedMagic = "RCP1"
	// HeaderBytes of a packed value identify its content.
	HeaderBytes = len(packedMagic) + 8
	// PlainBytes is the size of a full Redis bitmap.
	PlainBytes = Bits / 8
	// MaxValueBytes leaves room for the headers of a full packed page.
	MaxValueBytes = PlainBytes + 1024
)

// Packed is a decoded packed value. The zero value is a missing key.
type Packed struct {
	Header string
	Users  *roaring.Bitmap
}

// Has reports whether the page holds the offset.
func (p Packed) Has(offset uint32) bool { return p.Users != nil && p.Users.Contains(offset) }

// With returns a new bitmap of the page's users and some more.
func (p Packed) With(users *roaring.Bitmap) *roaring.Bitmap {
	if p.Users == nil {
		return users.Clone()
	}
	return roaring.Or(p.Users, users)
}

// Adding returns the page's value with some more users, or nil if it has them all.
func (p Packed) Adding(users *roaring.Bitmap) []byte {
	merged := p.With(users)
	if merged.IsEmpty() || (p.Users != nil && merged.GetCardinality() == p.Users.GetCardinality()) {
		return nil
	}
	return EncodePacked(merged)
}

// EncodePacked may change how users is held, so it needs a bitmap of its own.
func EncodePacked(users *roaring.Bitmap) []byte {
	users.RunOptimize()
	value := bytes.NewBuffer(make([]byte, HeaderBytes, HeaderBytes+int(users.GetSerializedSizeInBytes())))
	_, _ = users.WriteTo(value) // a bytes.Buffer takes everything
	return seal(value.Bytes(), packedMagic)
}

// seal fills in the header, for which the value has left room.
func seal(value []byte, magic string) []byte {
	copy(value, magic)
	binary.BigEndian.PutUint64(value[len(magic):], xxhash.Sum64(value[HeaderBytes:]))
	return value
}

func unseal(value, magic, what string) (header, body string, err error) {
	if len(value) < HeaderBytes || !strings.HasPrefix(value, magic) {
		return "", "", errors.New("it is not " + what)
	}
	header, body = strings.Clone(value[:HeaderBytes]), value[HeaderBytes:]
	if binary.BigEndian.Uint64([]byte(header[len(magic):])) != xxhash.Sum64String(body) {
		return "", "", errors.New("its content does not match its hash")
	}
	return header, body, nil
}

// DecodePacked checks the value, and takes "" for a missing key.
func DecodePacked(value string) (Packed, error) {
	if value == "" {
		return Packed{}, nil
	}
	header, body, err := unseal(value, packedMagic, "a packed page")
	if err != nil {
		return Packed{}, err
	}
	users := roaring.New()
	if _, err := users.ReadFrom(strings.NewReader(body)); err != nil {
		return Packed{}, err
	}
	if err := validate(users, body); err != nil {
		return Packed{}, err
	}
	if !users.IsEmpty() && users.Maximum() >= Bits {
		return Packed{}, fmt.Errorf("offset %d is past the end of a page", users.Maximum())
	}
	return Packed{header, users}, nil
}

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
