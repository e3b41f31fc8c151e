package calendar

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	durationTerm  = regexp.MustCompile(`^([0-9.]+)([^0-9.]+)`)
	monthsOrYears = regexp.MustCompile(`\d ?(M\b|(?i:mo|mth|y))`)
)

// ParseDuration reads Go's spelling of a duration, plus d (24 h) and w (7 d).
func ParseDuration(text string) (time.Duration, error) {
	if duration, err := time.ParseDuration(text); err == nil {
		return duration, nil
	}
	invalid := fmt.Errorf("%.40q is not a duration: write it like 90s, 5m, 2h, 8d or 1w", text)
	if monthsOrYears.MatchString(text) {
		invalid = fmt.Errorf("%.40q is not a duration: there is no unit for months or years, and m is minutes; "+
			"write days, such as 30d for a month or 365d for a year", text)
	}
	var total time.Duration
	for rest := text; ; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, invalid
		}
		number, unit := term[1], term[2]
		factor := int64(1)
		switch unit {
		case "d":
			unit, factor = "h", 24
		case "w":
			unit, factor = "h", 7*24
		}
		part, err := time.ParseDuration(number + unit)
		if err != nil || int64(part) > (math.MaxInt64-int64(total))/factor {
			return 0, invalid
		}
		total += time.Duration(int64(part) * factor)
		rest = rest[len(term[0]):]
		if rest == "" {
			return total, nil
		}
	}
}

// FormatDuration writes a duration as people do, in a form that ParseDuration reads.
func FormatDuration(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
