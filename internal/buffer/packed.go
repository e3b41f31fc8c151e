package buffer

import (
	"encoding/binary"
	"strings"
)

// packed is a name in two words, of which the first is never 0. No two names
// are packed alike.
//
// An integer is its magnitude and then its sign. A lower-case UUID is its 32
// digits in no meaningful order, and its second word is neither sign.
type packed struct{ first, second uint64 } // not an array, which Go would pass through memory

const (
	positive = iota
	negative
)

const eachByte = 0x0101010101010101

// pack reports false for a name that needs the nameTable.
func pack(name string) (packed, bool) {
	if len(name) == 36 {
		return packUUID(name)
	}
	return packDecimal(name)
}

func packInt(id int64) packed {
	if id < 0 {
		return packed{-uint64(id), negative}
	}
	return packed{uint64(id), positive}
}

// packDecimal takes only the text that strconv would write: "+7" and "07" are
// other users than 7. It does not call strconv, whose errors allocate.
func packDecimal(name string) (id packed, ok bool) {
	const largest = "18446744073709551615"
	digits, signed := strings.CutPrefix(name, "-")
	if digits == "" || digits[0] == '0' || len(digits) > len(largest) || (len(digits) == len(largest) && digits > largest) {
		return packed{}, false
	}
	if signed {
		id.second = negative
	}
	for ; len(digits) >= 8; digits = digits[8:] {
		value, wrong := decimalDigits(binary.LittleEndian.Uint64([]byte(digits[:8])))
		if wrong != 0 {
			return packed{}, false
		}
		id.first = id.first*1e8 + value
	}
	for i := range len(digits) {
		digit := digits[i] - '0'
		if digit > 9 {
			return packed{}, false
		}
		id.first = id.first*10 + uint64(digit)
	}
	return id, true
}

// decimalDigits turns eight characters into their number, by joining
// neighbours three times. wrong is 0 only if all were 0-9.
func decimalDigits(text uint64) (value, wrong uint64) {
	digits := text ^ '0'*eachByte
	pairs := (digits*10 + digits>>8) & 0x00ff00ff00ff00ff
	fours := (pairs*100 + pairs>>16) & 0x0000ffff0000ffff
	return (fours*10_000 + fours>>32) & 0xffffffff, (digits | (digits + 6*eachByte)) & (0xf0 * eachByte)
}

// packUUID reports false for any other name, and for the rare UUID that would
// look like a free slot or an integer.
func packUUID(name string) (packed, bool) {
	if len(name) != 36 || name[8] != '-' || name[13] != '-' || name[18] != '-' || name[23] != '-' {
		return packed{}, false
	}
	four := func(at int) uint64 { return uint64(binary.LittleEndian.Uint32([]byte(name[at : at+4]))) }
	a, wrongA := hexDigits(four(0) | four(4)<<32)
	b, wrongB := hexDigits(four(9) | four(14)<<32)
	c, wrongC := hexDigits(four(19) | four(24)<<32)
	d, wrongD := hexDigits(four(28) | four(32)<<32)
	id := packed{a | b<<4, c | d<<4}
	return id, wrongA|wrongB|wrongC|wrongD == 0 && id.first != 0 && id.second > negative
}

// hexDigits turns eight characters into their values, a byte each. It spells
// those again to check them: wrong is 0 only if all were 0-9 or a-f.
func hexDigits(text uint64) (values, wrong uint64) {
	values = (text&(0x0f*eachByte) + 9*(text>>6&eachByte)) & (0x0f * eachByte)
	isLetter := (values + 6*eachByte) >> 4 & eachByte
	return values, text ^ (values + '0'*eachByte + ('a'-'0'-10)*isLetter)
}
