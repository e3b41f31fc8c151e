package bitpage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"
)

const (
	// A packed value is this, the XXH64 of the rest, and a portable roaring bitmap.
	packedMagic = "RCP1"
	// HeaderBytes is the length of the magic and the hash, which identify a packed value's content.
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
	// HeapBytes is the memory that Users keeps in use, the value's included.
	HeapBytes int64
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

// EncodePacked returns the packed value of a page. It may change how the bitmap is held,
// so no other goroutine may be using that.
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

// unseal checks the header. what is the kind of value, for the error.
func unseal(value, magic, what string) (header, body string, err error) {
	if len(value) < HeaderBytes || !strings.HasPrefix(value, magic) {
		return "", "", errors.New("it is not " + what)
	}
	header = strings.Clone(value[:HeaderBytes])
	body = value[HeaderBytes:]
	if binary.BigEndian.Uint64([]byte(header[len(magic):])) != xxhash.Sum64String(body) {
		return "", "", errors.New("its content does not match its hash")
	}
	return header, body, nil
}

// DecodePacked checks the value, and takes "" for a missing key.
// The users share the value's memory, so they must be cloned before they are changed.
func DecodePacked(value string) (Packed, error) {
	if value == "" {
		return Packed{}, nil
	}
	header, body, err := unseal(value, packedMagic, "a packed page")
	if err != nil {
		return Packed{}, err
	}
	users, err := viewOf(body)
	if err != nil {
		return Packed{}, err
	}
	if err := validate(users, body); err != nil {
		return Packed{}, err
	}
	if !users.IsEmpty() && users.Maximum() >= Bits {
		return Packed{}, fmt.Errorf("offset %d is past the end of a page", users.Maximum())
	}
	return Packed{Header: header, Users: users, HeapBytes: viewHeapBytes(users, len(value))}, nil
}
