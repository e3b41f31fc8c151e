package main

import (
	"errors"
	"fmt"
	"math/bits"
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

func (s *exactSet) addBitmap(bitmap []byte) {
	s.grow(len(bitmap))
	for i, b := range bitmap {
		s.bitmap[i] |= b
	}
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
