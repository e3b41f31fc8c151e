package ident

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/fault"
)

func TestABadSelectorIsToldItsFault(t *testing.T) {
	for text, words := range map[string]string{
		"": "empty", "a{b": "'{'", "a}": "'}'", "a,b": "','", " a": "start", "a ": "end", " ": "start",
		"a\tb": "U+0009", "a\x7f": "U+007F", "a\u00a0b": "U+00A0", "a\u202e": "U+202E", "a\u2028": "U+2028", "\ufeffa": "U+FEFF",
		"caf\xe9": "UTF-8", strings.Repeat("e", 65): "65 characters", strings.Repeat("😀", 70): "70 characters",
		"a*b": "pattern", "a**": "pattern", " *": "start", "a,*": "','", "日\xe6*": "UTF-8",
	} {
		if err := CheckSelector(text); !errors.Is(err, fault.ErrBadRequest) || !strings.Contains(err.Error(), words) {
			t.Errorf("CheckSelector(%q) = %v, want a bad request that says %q", text, err, words)
		}
	}
}

func FuzzEvent(f *testing.F) {
	for _, name := range []string{
		"", "a", "course:4.2_b-C", "Signed Up", "Signed  Out", "$pageview", "course:日本語", "course:日付", "e\u0301", "\ufffd", "\xff", "a*", "a ", " a", "a,b",
		strings.Repeat("e", 64), strings.Repeat("e", 65), strings.Repeat("😀", 64), strings.Repeat("😀", 65),
	} {
		f.Add(name, "course:日本")
	}
	f.Fuzz(func(t *testing.T, name, other string) {
		valid := name != "" && utf8.ValidString(name) && utf8.RuneCountInString(name) <= 64 && !strings.ContainsAny(name, "{},*") &&
			strings.Trim(name, " ") == name && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
		if err := CheckEvent(name); (err == nil) != valid {
			t.Fatalf("CheckEvent(%q) = %v", name, err)
		} else if !valid {
			return
		}
		if len(name) > MaxEventBytes {
			t.Errorf("%q has %d bytes", name, len(name))
		}
		for end := range name + "." {
			if err := CheckSelector(name[:end] + "*"); err != nil {
				t.Errorf("a start of %q is no pattern: %v", name, err)
			}
		}
		if over := PatternOver([]string{name, other}); CheckSelector(over) != nil || !Selects(over, name) || !Selects(over, other) {
			t.Errorf("the pattern over %q and %q is %q", name, other, over)
		}
	})
}
