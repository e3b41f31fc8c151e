package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// secondsDigits is the length of Unix seconds from 2001 to 2286.
const secondsDigits = 10

var decimalNumber = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?(?:[eE]\+?(\d{1,2}))?$`)

// compactFormats are the dates that can pass for Unix time, by their length.
var compactFormats = map[int]struct{ layout, flag string }{
	8:  {"20060102", "%Y%m%d"},
	10: {"2006010215", "%Y%m%d%H"},
	12: {"200601021504", "%Y%m%d%H%M"},
	14: {"20060102150405", "%Y%m%d%H%M%S"},
}

// parseUnix tells seconds, milliseconds, microseconds and nanoseconds apart
// by size, which is safe for times from 1990 on.
func parseUnix(text string) (time.Time, error) {
	digits, err := wholeDigits(text)
	if err != nil {
		return time.Time{}, err
	}
	if compact, found := compactFormats[len(digits)]; found && digits >= "1990" && digits < "2100" {
		if _, err := time.Parse(compact.layout, digits); err == nil {
			return time.Time{}, fmt.Errorf("could be a date or Unix time; pass --time-format %s for a date, or %%s for Unix seconds", compact.flag)
		}
	}
	const from1990 = "631152000"
	switch length := len(digits); {
	case length == 10 || length == 13 || length == 16 || length == 19:
		digits = digits[:secondsDigits]
	case (length == 9 || length == 12 || length == 15 || length == 18) && digits >= from1990:
		digits = digits[:secondsDigits-1]
	case length == 5:
		return time.Time{}, errors.New("looks like a spreadsheet's day number; format the column as yyyy-mm-dd hh:mm:ss and save again")
	default:
		digits = "0"
	}
	seconds, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || digits[0] == '0' {
		return time.Time{}, errors.New("is not Unix seconds or milliseconds from 1990 on; say what it is with --time-format, such as %y%m%d, or %s for seconds")
	}
	return time.Unix(seconds, 0).UTC(), nil
}

// wholeDigits returns the digits before a number's point, with any exponent applied.
func wholeDigits(number string) (string, error) {
	if isDigits(number) {
		return number, nil
	}
	parts := decimalNumber.FindStringSubmatch(number)
	whole, fraction, exponent := parts[1], parts[2], atoi(parts[3])
	if exponent > len(fraction) && len(whole)+len(fraction) < secondsDigits {
		return "", errors.New("is a number that a spreadsheet rounded; save the original again with the column as text")
	}
	return whole + (fraction + strings.Repeat("0", exponent))[:exponent], nil
}

// atoi reads a few digits that a pattern has matched, with any sign. Without digits it returns 0.
func atoi(digits string) int {
	value, _ := strconv.Atoi(digits)
	return value
}
