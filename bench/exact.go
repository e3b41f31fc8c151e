package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/internal/ident"
)

var errWrongAnswer = errors.New("wrong answer")

// user is a number that can be a bit position, or else a name.
type user struct {
	number uint32
	name   string
}

func userOf(id string) user {
	if number, ok := ident.Small(id); ok {
		return user{number: number}
	}
	return user{name: id}
}

func (u user) String() string {
	if u.name != "" {
		return u.name
	}
	return strconv.FormatUint(uint64(u.number), 10)
}

// exactSet is the truth that answers are held against. It shares no set code
// with rollcall. The zero value is empty.
type exactSet struct {
	bitmap []byte // in Redis's bit order
	names  map[string]bool
}

// sparseSet holds numbers as names too, which for a few users is far smaller than a bitmap.
func sparseSet(ids []string) *exactSet {
	var s exactSet
	for _, id := range ids {
		s.add(user{name: id})
	}
	return &s
}

func (s *exactSet) add(u user) {
	if u.name != "" {
		if s.names == nil {
			s.names = map[string]bool{}
		}
		s.names[u.name] = true
		return
	}
	s.grow(int(u.number/8) + 1)
	s.bitmap[u.number/8] |= 0x80 >> (u.number % 8)
}

func (s *exactSet) addNumbers(numbers []uint32) {
	for _, number := range numbers {
		s.add(user{number: number})
	}
}

func (s *exactSet) addBitmap(bitmap []byte) {
	s.grow(len(bitmap))
	for i, b := range bitmap {
		s.bitmap[i] |= b
	}
}

func (s *exactSet) has(number uint32) bool {
	return int(number/8) < len(s.bitmap) && s.bitmap[number/8]&(0x80>>(number%8)) != 0
}

func (s *exactSet) hasUser(u user) bool {
	if u.name != "" {
		return s.names[u.name]
	}
	return s.has(u.number)
}

func (s *exactSet) grow(bytes int) {
	if missing := bytes - len(s.bitmap); missing > 0 {
		s.bitmap = append(s.bitmap, make([]byte, missing)...)
	}
}

func (s *exactSet) count() int {
	total := len(s.names)
	for _, b := range s.bitmap {
		total += bits.OnesCount8(b)
	}
	return total
}

// word returns the i-th 64 bits of the bitmap.
func (s *exactSet) word(i int) uint64 {
	if 8*i+8 <= len(s.bitmap) {
		return binary.BigEndian.Uint64(s.bitmap[8*i:])
	}
	var bytes [8]byte
	copy(bytes[:], s.bitmap[min(8*i, len(s.bitmap)):])
	return binary.BigEndian.Uint64(bytes[:])
}

// notIn returns one of the users that other lacks.
func (s *exactSet) notIn(other *exactSet) (user, bool) {
	for i, b := range s.bitmap {
		if i < len(other.bitmap) {
			b &^= other.bitmap[i]
		}
		if b != 0 {
			return user{number: uint32(i*8 + bits.LeadingZeros8(b))}, true
		}
	}
	for name := range s.names {
		if !other.names[name] {
			return user{name: name}, true
		}
	}
	return user{}, false
}

func checkUsers(got, want *exactSet) error {
	if u, found := want.notIn(got); found {
		return fmt.Errorf("%w: user %s is missing (%d users, want %d)", errWrongAnswer, u, got.count(), want.count())
	}
	if u, found := got.notIn(want); found {
		return fmt.Errorf("%w: user %s was never marked (%d users, want %d)", errWrongAnswer, u, got.count(), want.count())
	}
	return nil
}

func checkCount(got, want int) error {
	if got != want {
		return fmt.Errorf("%w: counted %d users, want %d", errWrongAnswer, got, want)
	}
	return nil
}

// checkCellsBetween is for an answer given while marks arrive, which can only raise its cells.
func checkCellsBetween(got, fewest, most []int) error {
	nearest := slices.Clone(fewest)
	for i := range min(len(got), len(nearest)) {
		nearest[i] = min(max(got[i], fewest[i]), most[i])
	}
	return checkCells(got, nearest)
}

func checkCells(got, want []int) error {
	if len(got) != len(want) {
		return fmt.Errorf("%w: %d cells, want %d", errWrongAnswer, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			return fmt.Errorf("%w: cell %d of %d is %d, want %d", errWrongAnswer, i, len(got), got[i], want[i])
		}
	}
	return nil
}
