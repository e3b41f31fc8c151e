package bitpage

import (
	"sort"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
)

// OffsetBytes is the size of one of Offsets.
const OffsetBytes = 3

// Offsets is a few users of a page: ascending, each in three big-endian bytes.
// Unlike a roaring value, that can be merged without decoding, and searched by a script.
type Offsets string

// OffsetsOf encodes a bitmap.
func OffsetsOf(users *roaring.Bitmap) Offsets { return encodeOffsets(users.ToArray()) }

func encodeOffsets(ascending []uint32) Offsets {
	encoded := make([]byte, 0, OffsetBytes*len(ascending))
	for _, offset := range ascending {
		encoded = append(encoded, byte(offset>>16), byte(offset>>8), byte(offset))
	}
	return Offsets(encoded)
}

// Len returns the number of users.
func (o Offsets) Len() int { return len(o) / OffsetBytes }

// At returns the user at an index.
func (o Offsets) At(i int) uint32 {
	at := OffsetBytes * i
	return uint32(o[at])<<16 | uint32(o[at+1])<<8 | uint32(o[at+2])
}

// Valid reports whether the offsets ascend and lie within a page.
func (o Offsets) Valid() bool {
	next := uint32(0)
	for ; len(o) >= OffsetBytes; o = o[OffsetBytes:] {
		user := o.At(0)
		if user < next {
			return false
		}
		next = user + 1
	}
	return next <= Bits && o == ""
}

// Bitmap decodes the offsets.
func (o Offsets) Bitmap() *roaring.Bitmap {
	values := make([]uint32, o.Len())
	for i := range values {
		values[i] = o.At(i)
	}
	return roaring.BitmapOf(values...)
}

// Or returns the users of both, which may be either of them.
func (o Offsets) Or(other Offsets) Offsets {
	if o == "" || other == "" {
		return o + other
	}
	if len(other) > len(o) {
		o, other = other, o
	}
	if 8*len(other) < len(o) {
		return o.insert(other)
	}
	merged := make([]byte, 0, len(o)+len(other))
	for o != "" && other != "" {
		if other.At(0) < o.At(0) {
			o, other = other, o
		} else if other.At(0) == o.At(0) {
			other = other[OffsetBytes:]
		}
		merged = append(merged, o[:OffsetBytes]...)
		o = o[OffsetBytes:]
	}
	return Offsets(append(append(merged, o...), other...))
}

// insert is Or for far fewer users. It copies the others in bulk, and not at all if none is new.
func (o Offsets) insert(few Offsets) Offsets {
	var merged strings.Builder
	rest := o
	for i := range few.Len() {
		at, found := rest.search(few.At(i))
		if found {
			continue
		}
		merged.Grow(len(rest) + len(few) - OffsetBytes*i)
		merged.WriteString(string(rest[:OffsetBytes*at]))
		merged.WriteString(string(few[OffsetBytes*i:][:OffsetBytes]))
		rest = rest[OffsetBytes*at:]
	}
	if merged.Len() == 0 {
		return o
	}
	merged.WriteString(string(rest))
	return Offsets(merged.String())
}

// search returns the index of a user, or else where it would be.
func (o Offsets) search(user uint32) (at int, found bool) {
	at = sort.Search(o.Len(), func(i int) bool { return o.At(i) >= user })
	return at, at < o.Len() && o.At(at) == user
}

// Has reports whether a user is among the offsets.
func (o Offsets) Has(user uint32) bool {
	_, found := o.search(user)
	return found
}

// SetIn sets the users' bits in some words, which must have room for them.
func (o Offsets) SetIn(words []uint64) {
	for ; len(o) >= OffsetBytes; o = o[OffsetBytes:] {
		user := o.At(0)
		words[user/64] |= 1 << (user % 64)
	}
}

// CountIn returns how many of the users have their bit set in some words.
func (o Offsets) CountIn(words []uint64) int {
	var count uint64
	for ; len(o) >= OffsetBytes; o = o[OffsetBytes:] {
		user := uint(o[0])<<16 | uint(o[1])<<8 | uint(o[2])
		if user/64 >= uint(len(words)) {
			break
		}
		count += words[user/64] >> (user % 64) & 1
	}
	return int(count)
}

// Among returns the users who are also in a bitmap.
func (o Offsets) Among(others *roaring.Bitmap) Offsets {
	for i := range o.Len() {
		if !others.Contains(o.At(i)) {
			return OffsetsOf(roaring.And(o.Bitmap(), others))
		}
	}
	return o
}

// Except returns the users who are not in a bitmap.
func (o Offsets) Except(others *roaring.Bitmap) Offsets {
	for i := range o.Len() {
		if others.Contains(o.At(i)) {
			return OffsetsOf(roaring.AndNot(o.Bitmap(), others))
		}
	}
	return o
}
