package ident

import (
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzID(f *testing.F) {
	for _, id := range []string{
		"", "0", "00", "007", "+7", "-7", "42", "268435455", "268435456", "999999999", "4294967338", "٤٢", "a b", "用户",
		"a\tb", "a\u0085", "\x7f", "\xff", strings.Repeat("x", 256), strings.Repeat("x", 257),
	} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		number, err := strconv.ParseUint(id, 10, 64)
		canonical := err == nil && number < 1<<28 && strconv.FormatUint(number, 10) == id
		if small, ok := Small(id); ok != canonical || (ok && uint64(small) != number) {
			t.Errorf("Small(%q) = %d, %v", id, small, ok)
		}
		valid := len(id) >= 1 && len(id) <= 256 && utf8.ValidString(id) && strings.IndexFunc(id, unicode.IsControl) < 0
		if err := Check(id); (err == nil) != valid {
			t.Errorf("Check(%q) = %v", id, err)
		}
	})
}
