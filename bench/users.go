package main

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"
	"strconv"

	"github.com/bits-and-blooms/bitset"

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

// uuidOf spells a number as a UUID that looks random.
func uuidOf(number uint32) string {
	var bits [16]byte
	binary.BigEndian.PutUint64(bits[:], scramble(uint64(number)))
	binary.BigEndian.PutUint64(bits[8:], scramble(^uint64(number)))
	digits := hex.EncodeToString(bits[:])
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}

// exactSet is a set of users that a contender's keys are checked against. It
// does not use rollcall's bitmaps. The zero value is empty.
type exactSet struct {
	numbers bitset.BitSet
	names   map[string]bool
}

func (s *exactSet) add(u user) {
	if u.name == "" {
		s.numbers.Set(uint(u.number))
		return
	}
	if s.names == nil {
		s.names = map[string]bool{}
	}
	s.names[u.name] = true
}

// addBitmap adds the users of a Redis bitmap, in which the highest bit of a byte comes first.
func (s *exactSet) addBitmap(bitmap []byte) {
	for i, b := range bitmap {
		for ; b != 0; b &= b - 1 {
			s.numbers.Set(uint(8*i + 7 - bits.TrailingZeros8(b)))
		}
	}
}

func (s *exactSet) count() int { return int(s.numbers.Count()) + len(s.names) }

// notIn returns one of the users that other lacks.
func (s *exactSet) notIn(other *exactSet) (user, bool) {
	if number, found := s.numbers.Difference(&other.numbers).NextSet(0); found {
		return user{number: uint32(number)}, true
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
