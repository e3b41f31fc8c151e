// Package ident defines user IDs, event names and sets of users.
//
// An ID is text. A canonical decimal below SmallLimit is a small ID and is its
// own bit position. Every other ID is a name and needs the dictionary.
package ident

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/fault"
)

const (
	// SmallLimit is the first integer that is stored as a name.
	SmallLimit = 1 << 28
	// MaxIDBytes is the length of the longest ID.
	MaxIDBytes = 256

	maxSmallDigits = 9
)

// Small returns the bit position of id, or false if id is not a small ID.
func Small(id string) (uint32, bool) {
	if id == "" || len(id) > maxSmallDigits || (id[0] == '0' && len(id) > 1) {
		return 0, false
	}
	var value uint32
	for i := range len(id) {
		digit := id[i] - '0'
		if digit > 9 {
			return 0, false
		}
		value = value*10 + uint32(digit)
	}
	return value, value < SmallLimit
}

// Check says why id is not a user ID, or returns nil. It does not retain id.
func Check(id string) error {
	if id != "" && len(id) <= MaxIDBytes && isPrintableASCII(id) {
		return nil
	}
	switch {
	case id == "":
		return fault.New(fault.ErrBadID, "a user ID is empty: send 1 to %d bytes", MaxIDBytes)
	case len(id) > MaxIDBytes:
		return fault.New(fault.ErrBadID, "user ID %q... has %d bytes: send at most %d",
			strings.Clone(id[:32]), len(id), MaxIDBytes)
	case !utf8.ValidString(id):
		return fault.New(fault.ErrBadID, "user ID %q is not UTF-8: encode binary IDs as hex or base64", strings.Clone(id))
	case strings.ContainsFunc(id, unicode.IsControl):
		return fault.New(fault.ErrBadID, "user ID %q has a control character: remove it", strings.Clone(id))
	}
	return nil
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// StringOf returns the text of an ID that is a fmt.Stringer. It reports false
// for any other value, for a nil pointer, and if String panics.
func StringOf(id any) (text string, ok bool) {
	stringer, isStringer := id.(fmt.Stringer)
	value := reflect.ValueOf(id)
	if !isStringer || (value.Kind() == reflect.Pointer && value.IsNil()) {
		return "", false
	}
	defer func() { ok = recover() == nil }() // marking never panics, whatever String does
	return stringer.String(), true
}
