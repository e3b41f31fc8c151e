package ident

import (
	"encoding/binary"
	"strconv"
	"strings"
)

// PackedID is a name in two words, of which the first is never 0. No two names
// are packed alike.
//
// An integer is its magnitude and then its sign. A lower-case UUID is its 32
// digits in no meaningful order, and its second word is neither sign.
type PackedID struct{ First, Second uint64 } // not an array, which Go would pass through memory

const (
	positive = iota
	negative
)

// eachByte, times a value, repeats that value in all eight bytes of a word.
const eachByte = 0x0101010101010101

// Pack reports false for a name that is neither a 64-bit integer nor a lower-case UUID.
func Pack(name string) (PackedID, bool) {
	if len(name) == 36 {
		return packUUID(name)
	}
	return packDecimal(name)
}

// PackUint is Pack for the decimal text of an integer above 0.
func PackUint(id uint64) PackedID { return PackedID{id, positive} }

// PackInt is Pack for the decimal text of an integer other than 0.
func PackInt(id int64) PackedID {
	if id < 0 {
		return PackedID{-uint64(id), negative}
	}
	return PackedID{uint64(id), positive}
}

// MaxPackedBytes is the length of the longest name that can be packed.
const MaxPackedBytes = 36

// String returns the name that was packed.
func (id PackedID) String() string {
	var room [MaxPackedBytes]byte
	return string(id.Append(room[:0]))
}

// Append appends the name that was packed.
func (id PackedID) Append(text []byte) []byte {
	switch id.Second {
	case positive:
		return strconv.AppendUint(text, id.First, 10)
	case negative:
		return strconv.AppendUint(append(text, '-'), id.First, 10)
	}
	order := binary.LittleEndian
	b, c := spellHex(id.First>>4), spellHex(id.Second)
	text = order.AppendUint64(text, spellHex(id.First))
	text = order.AppendUint32(append(text, '-'), uint32(b))
	text = order.AppendUint32(append(text, '-'), uint32(b>>32))
	text = order.AppendUint32(append(text, '-'), uint32(c))
	text = order.AppendUint32(append(text, '-'), uint32(c>>32))
	return order.AppendUint64(text, spellHex(id.Second>>4))
}

// packDecimal takes only the text that strconv would write: "+7" and "07" are
// other users than 7. It does not call strconv, whose errors allocate.
func packDecimal(name string) (id PackedID, ok bool) {
	const largest = "18446744073709551615"
	digits, signed := strings.CutPrefix(name, "-")
	if digits == "" || digits[0] == '0' || len(digits) > len(largest) ||
		(len(digits) == len(largest) && digits > largest) {
		return PackedID{}, false
	}
	if signed {
		id.Second = negative
	}
	for ; len(digits) >= 8; digits = digits[8:] {
		value, wrong := decimalDigits(binary.LittleEndian.Uint64([]byte(digits[:8])))
		if wrong != 0 {
			return PackedID{}, false
		}
		id.First = id.First*1e8 + value
	}
	for i := range len(digits) {
		digit := digits[i] - '0'
		if digit > 9 {
			return PackedID{}, false
		}
		id.First = id.First*10 + uint64(digit)
	}
	return id, true
}

// decimalDigits turns eight characters into their number, by joining
// neighbours three times. wrong is 0 only if all were 0-9.
func decimalDigits(text uint64) (value, wrong uint64) {
	digits := text ^ '0'*eachByte
	pairs := (digits*10 + digits>>8) & 0x00ff00ff00ff00ff
	fours := (pairs*100 + pairs>>16) & 0x0000ffff0000ffff
	value = (fours*10_000 + fours>>32) & 0xffffffff
	wrong = (digits | (digits + 6*eachByte)) & (0xf0 * eachByte)
	return value, wrong
}

// packUUID reports false for any other name, and for the rare UUID that would
// look like a free slot or an integer.
func packUUID(name string) (PackedID, bool) {
	if len(name) != 36 || name[8] != '-' || name[13] != '-' || name[18] != '-' || name[23] != '-' {
		return PackedID{}, false
	}
	four := func(at int) uint64 { return uint64(binary.LittleEndian.Uint32([]byte(name[at : at+4]))) }
	a, wrongA := hexDigits(four(0) | four(4)<<32)
	b, wrongB := hexDigits(four(9) | four(14)<<32)
	c, wrongC := hexDigits(four(19) | four(24)<<32)
	d, wrongD := hexDigits(four(28) | four(32)<<32)
	id := PackedID{a | b<<4, c | d<<4}
	return id, wrongA|wrongB|wrongC|wrongD == 0 && id.First != 0 && id.Second > negative
}

// hexDigits turns eight characters into their values, a byte each. It spells
// those again to check them: wrong is 0 only if all were 0-9 or a-f.
func hexDigits(text uint64) (values, wrong uint64) {
	values = (text&(0x0f*eachByte) + 9*(text>>6&eachByte)) & (0x0f * eachByte)
	return values, text ^ spellHex(values)
}

// spellHex turns the low half of each of eight bytes into a character.
func spellHex(values uint64) (text uint64) {
	values &= 0x0f * eachByte
	isLetter := (values + 6*eachByte) >> 4 & eachByte
	return values + '0'*eachByte + ('a'-'0'-10)*isLetter
}
