package redistest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"
)

// This file decodes stored values by docs/storage.md, for the check of the invariants.

const pageBits = 983_040

var errMalformed = errors.New("is malformed")

func decodePlain(value []byte) *roaring.Bitmap {
	words := make([]uint64, (len(value)+7)/8)
	for i, b := range value {
		words[i/8] |= uint64(bits.Reverse8(b)) << (i % 8 * 8) // Redis counts from a byte's highest bit
	}
	return roaring.FromDense(words, false)
}

// checkHeader returns what follows a value's magic and hash.
func checkHeader(value []byte, magic string) (body []byte, err error) {
	const headerBytes = 12
	if len(value) < headerBytes || !bytes.HasPrefix(value, []byte(magic)) {
		return nil, fmt.Errorf("does not start with %s and a hash", magic)
	}
	body = value[headerBytes:]
	if binary.BigEndian.Uint64(value[len(magic):]) != xxhash.Sum64(body) {
		return nil, errors.New("has a wrong hash")
	}
	return body, nil
}

func decodePacked(value []byte) (*roaring.Bitmap, error) {
	body, err := checkHeader(value, "RCP1")
	if err != nil {
		return nil, err
	}
	users := roaring.New()
	if read, err := users.FromBuffer(body); err != nil || int(read) != len(body) {
		return nil, errMalformed
	}
	return users, nil
}

func decodeSheet(value []byte) (map[string]*roaring.Bitmap, error) {
	body, err := checkHeader(value, "RCS2")
	if err != nil {
		return nil, err
	}
	entries := map[string]*roaring.Bitmap{}
	in, previous := fields{rest: body}, ""
	for len(in.rest) > 0 {
		shared := in.varint()
		if shared > len(previous) {
			return nil, errMalformed
		}
		event := previous[:shared] + in.text()
		users := in.users()
		if in.failed || event <= previous || users.IsEmpty() {
			return nil, errMalformed
		}
		entries[event] = users
		previous = event
	}
	return entries, nil
}

// record is where one of the journal's records lies.
type record struct {
	start, end  int
	before, tag string
}

func decodeRecord(member []byte) (record, error) {
	line, body, _ := bytes.Cut(member, []byte("\n"))
	words := strings.Split(string(line), " ")
	start, err := strconv.Atoi(words[0])
	if err != nil || len(words) != 3 {
		return record{}, fmt.Errorf("a record starts with %.60q", line)
	}
	for in := (fields{rest: body}); len(in.rest) > 0; {
		if flags := in.take(1)[0]; flags == 0 {
			continue
		}
		in.varint() // the page
		in.varint() // the minute
		event := in.text()
		in.users()
		if in.failed || event == "" {
			return record{}, errors.New("a record has a malformed change")
		}
	}
	const recordOverhead = 64
	return record{start: start, end: start + len(body) + recordOverhead, before: words[1], tag: words[2]}, nil
}

// fields reads those of sheets and changes. After a failure it has nothing left, and returns zeros.
type fields struct {
	rest   []byte
	failed bool
}

func (f *fields) fail() { *f = fields{failed: true} }

func (f *fields) take(n int) []byte {
	if n > len(f.rest) {
		f.fail()
		return nil
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) varint() int {
	value, size := binary.Uvarint(f.rest)
	if size <= 0 || value >= 1<<32 {
		f.fail()
		return 0
	}
	f.take(size)
	return int(value)
}

func (f *fields) text() string { return string(f.take(f.varint())) }

// users reads a count, and then so many ascending bits of three bytes each.
func (f *fields) users() *roaring.Bitmap {
	users, previous := roaring.New(), -1
	for list := f.take(3 * f.varint()); len(list) > 0; list = list[3:] {
		bit := int(list[0])<<16 | int(list[1])<<8 | int(list[2])
		if bit <= previous {
			f.fail()
			break
		}
		users.AddInt(bit)
		previous = bit
	}
	return users
}
