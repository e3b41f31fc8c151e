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

func TestAnIntegerWrittenAsAFloatIsThatInteger(t *testing.T) {
	for text, want := range map[string]string{
		"7.0": "7", "7.00": "7", "7,0": "7", "0.0": "0", "-12.0": "-12", "700.0": "700",
		"123456789012345.0": "123456789012345", "1e+05": "100000", "1.2e+07": "12000000",
	} {
		if got, err := FromFloat(text); got != want || err != nil {
			t.Errorf("FromFloat(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestOtherTextIsNoFloat(t *testing.T) {
	for _, text := range []string{
		"", "7", "7.", ".0", "007.0", "7.5", "7,000", "7.05", "v1.0", "1.0.0", "10.0.0.0", "12e45678", "1E5", "1.0e", "7.0@example.com",
		"1234567890.1234567890", "1e+05x",
	} {
		if got, err := FromFloat(text); got != text || err != nil {
			t.Errorf("FromFloat(%q) = %q, %v; want it unchanged", text, got, err)
		}
	}
}

func TestAFloatThatMayHaveLostDigitsIsRefused(t *testing.T) {
	for _, text := range []string{"1234567890123456.0", "1.23E+18", "1,23E+18", "1E+18", "1.23e18", "1.23457e+06", "1.23E+05", "-1.0E+25"} {
		if got, err := FromFloat(text); err == nil || !strings.Contains(err.Error(), "lost digits") {
			t.Errorf("FromFloat(%q) = %q, %v; want a refusal", text, got, err)
		}
	}
}

func TestWhichIDsArePlaceholders(t *testing.T) {
	for _, c := range []struct {
		everywhere, inFiles bool
		ids                 []string
	}{
		{true, true, []string{
			"undefined", "null", "NULL", "(null)", "None", "NaN", "<nil>", "-", "[object Object]", "anonymousUser", "AnonymousUser",
			"00000000-0000-0000-0000-000000000000", "{00000000-0000-0000-0000-000000000000}", strings.Repeat("0", 32),
		}},
		{false, true, []string{
			"NA", "(not set)", "nan", "none", "Null", `\N`, "N/A", "<NA>", "[unknown]", "(blank)", "[undefined]",
			"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!", "#", strings.Repeat("#", 40),
		}},
		{false, false, []string{
			"", "0", "000", "-1", "42", "Nan", "Nat", "nil", "na", "unknown", "nullable", "object Object", "#7", "(ann)", "[]", "anonymous",
			"undefined-user", "00000000-0000-0000-0000-000000000001", "用户", "\xff", strings.Repeat("x", 300),
		}},
	} {
		for _, id := range c.ids {
			if got := IsPlaceholder(id); got != c.everywhere {
				t.Errorf("IsPlaceholder(%q) = %t", id, got)
			}
			if got := IsPlaceholderInFile(id); got != c.inFiles {
				t.Errorf("IsPlaceholderInFile(%q) = %t", id, got)
			}
		}
	}
}
