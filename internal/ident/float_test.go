package ident

import (
	"strings"
	"testing"
)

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
