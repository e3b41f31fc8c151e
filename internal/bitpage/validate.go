package bitpage

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"
)

var errMalformed = errors.New("its bitmap is malformed")

// validate checks a bitmap that was read whole from the portable form in body.
// Roaring's Validate compares every pair of runs, which takes a thousand times
// as long as reading a nearly full page, so bitmaps with runs are checked here.
func validate(users *roaring.Bitmap, body string) error {
	const runCookie, firstWithOffsets, mostInArray, bitmapBytes = 12347, 4, 4096, 8192
	word := func(at int) int { return int(body[at]) | int(body[at+1])<<8 }
	if word(0) != runCookie {
		return users.Validate()
	}
	containers := word(2) + 1
	isRun, headers := body[4:], 4+(containers+7)/8
	at := headers + 4*containers
	if containers >= firstWithOffsets {
		at += 4 * containers
	}
	for i := range containers {
		key, cardinality := word(headers+4*i), word(headers+4*i+2)+1
		valid, next := i == 0 || key > word(headers+4*(i-1)), 0 // next is the least value that may follow
		switch {
		case isRun[i/8]&(1<<(i%8)) != 0:
			runs := word(at)
			valid, at = valid && runs > 0, at+2
			for end := at + 4*runs; at < end; at += 4 {
				last := word(at) + word(at+2)
				valid, next = valid && word(at) >= next && last < 1<<16, last+2
			}
		case cardinality <= mostInArray:
			for end := at + 2*cardinality; at < end; at += 2 {
				valid, next = valid && word(at) >= next, word(at)+1
			}
		default:
			for end := at + bitmapBytes; at < end; at += 8 {
				cardinality -= bits.OnesCount64(binary.LittleEndian.Uint64([]byte(body[at : at+8])))
			}
			valid = valid && cardinality == 0
		}
		if !valid {
			return errMalformed
		}
	}
	return nil
}
