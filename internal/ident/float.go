package ident

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxFloatDigits is the length up to which a float64 holds every integer.
const maxFloatDigits = 15

var (
	// roundNumber is how R writes an integer such as 100000, with nothing lost.
	roundNumber = regexp.MustCompile(`^[1-9](\.\d\d?)?e\+0[5-9]$`)
	// An exponent needs a point or a sign, which a hex ID such as 12e45678 lacks.
	withExponent = regexp.MustCompile(`^-?\d+([.,]\d+[eE][+-]?|[eE]\+)\d{1,3}$`)
)

// FromFloat returns the integer ID that a spreadsheet, a data frame or a StatsD
// client has written as a float: "7.0" is "7". It returns any other text as it
// is, and fails if digits may have been lost on the way.
func FromFloat(text string) (string, error) {
	// Cut the text into its leading digits, less any sign, and the rest.
	digits := strings.TrimPrefix(text, "-")
	rest := strings.TrimLeft(digits, "0123456789")
	digits = digits[:len(digits)-len(rest)]
	if digits == "" || len(rest) < 2 || (digits[0] == '0' && digits != "0") {
		return text, nil
	}
	// After a comma, three zeros are more likely a thousand.
	hasZeroFraction := (rest[0] == '.' && strings.Trim(rest[1:], "0") == "") || rest == ",0" || rest == ",00"
	switch {
	case hasZeroFraction && len(digits) <= maxFloatDigits:
		return strings.TrimSuffix(text, rest), nil
	case !hasZeroFraction && !mayHaveExponent(rest):
		return text, nil
	case roundNumber.MatchString(text):
		number, err := strconv.ParseFloat(text, 64)
		return strconv.FormatFloat(number, 'f', -1, 64), err
	case hasZeroFraction || withExponent.MatchString(text):
		return "", fmt.Errorf("the ID %q is a floating-point number, which may have lost digits", text)
	}
	return text, nil
}

// mayHaveExponent is a quick test that keeps UUIDs and other hex IDs away from the regular
// expressions, which are slow.
func mayHaveExponent(afterDigits string) bool {
	return strings.ContainsAny(afterDigits[:2], ".,+") && strings.ContainsAny(afterDigits, "eE")
}
