package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/app/csvtext"
)

const (
	// secondsDigits is the length of Unix seconds from 2001 to 2286.
	secondsDigits = 10
	from1990      = "631152000"
)

var decimalNumber = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?(?:[eE]\+?(\d{1,2}))?$`)

// compactFormats are the dates that can pass for Unix time, by their length.
var compactFormats = map[int]string{8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}

// parseUnix tells seconds, milliseconds, microseconds and nanoseconds apart
// by size, which is safe for times from 1990 on.
func parseUnix(digits string) (time.Time, error) {
	if !csvtext.IsDigits(digits) {
		parts := decimalNumber.FindStringSubmatch(digits)
		whole, fraction, exponent := parts[1], parts[2], atoi(parts[3])
		if exponent > len(fraction) && len(whole)+len(fraction) < secondsDigits {
			return time.Time{}, errors.New("is a number that a spreadsheet rounded; " +
				"save the original again with the column as text")
		}
		digits = whole + (fraction + strings.Repeat("0", exponent))[:exponent]
	}
	if format, found := compactFormats[len(digits)]; found && digits >= "1990" && digits < "2100" {
		if _, err := time.Parse("20060102150405"[:len(digits)], digits); err == nil {
			return time.Time{}, fmt.Errorf("could be a date or Unix time; "+
				"pass --time-format %s for a date, or %%s for Unix seconds", format)
		}
	}
	switch len(digits) {
	case 10, 13, 16, 19:
		if digits[0] != '0' {
			return time.Unix(int64(atoi(digits[:secondsDigits])), 0).UTC(), nil
		}
	case 9, 12, 15, 18:
		if digits >= from1990 {
			return time.Unix(int64(atoi(digits[:secondsDigits-1])), 0).UTC(), nil
		}
	case 5:
		return time.Time{}, errors.New("looks like a spreadsheet's day number; " +
			"format the column as yyyy-mm-dd hh:mm:ss and save again")
	}
	return time.Time{}, errors.New("is not Unix seconds or milliseconds from 1990 on; " +
		"say what it is with --time-format, such as %y%m%d, or %s for seconds")
}

// atoi reads a few digits that a pattern has matched, with any sign. Without digits it returns 0.
func atoi(digits string) int {
	value, _ := strconv.Atoi(digits)
	return value
}
