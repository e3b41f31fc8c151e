package bitpage

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"
)

var errMalformed = errors.New("its bitmap is malformed")

// The constants of roaring's portable form.
const (
	runCookie        = 12347 // starts a bitmap that may have run containers
	firstWithOffsets = 4     // is the number of containers from which their offsets are stored
	mostInArray      = 4096
	bitmapBytes      = 8192
)

// validate checks a bitmap that was read whole from the portable form in body.
// Roaring's Validate compares every pair of runs, which takes a thousand times
// as long as reading a nearly full page, so bitmaps with runs are checked here.
func validate(users *roaring.Bitmap, body string) error {
	if wordAt(body, 0) != runCookie {
		return users.Validate()
	}
	containers := wordAt(body, 2) + 1
	runFlags := body[4:]
	headers := body[4+(containers+7)/8:]
	rest := headers[4*containers:]
	if containers >= firstWithOffsets {
		rest = rest[4*containers:]
	}
	previousKey := -1
	for i := range containers {
		key := wordAt(headers, 4*i)
		cardinality := wordAt(headers, 4*i+2) + 1
		var size int
		var valid bool
		switch {
		case runFlags[i/8]&(1<<(i%8)) != 0:
			size = 2 + 4*wordAt(rest, 0)
			valid = areValidRuns(rest[2:size])
		case cardinality <= mostInArray:
			size = 2 * cardinality
			valid = isAscending(rest[:size])
		default:
			size = bitmapBytes
			valid = countBits(rest[:size]) == cardinality
		}
		if !valid || key <= previousKey {
			return errMalformed
		}
		previousKey = key
		rest = rest[size:]
	}
	return nil
}

// wordAt returns a little-endian number of 16 bits.
func wordAt(text string, at int) int { return int(text[at]) | int(text[at+1])<<8 }

// areValidRuns reports whether there are any runs, and all ascend, have gaps between them and fit in a container.
// Each is its first value and its length less one.
func areValidRuns(runs string) bool {
	least := 0
	for at := 0; at < len(runs); at += 4 {
		first := wordAt(runs, at)
		last := first + wordAt(runs, at+2)
		if first < least || last >= 1<<16 {
			return false
		}
		least = last + 2
	}
	return runs != ""
}

func isAscending(words string) bool {
	previous := -1
	for at := 0; at < len(words); at += 2 {
		word := wordAt(words, at)
		if word <= previous {
			return false
		}
		previous = word
	}
	return true
}

func countBits(bitmap string) (count int) {
	for at := 0; at < len(bitmap); at += 8 {
		count += bits.OnesCount64(binary.LittleEndian.Uint64([]byte(bitmap[at : at+8])))
	}
	return count
}
