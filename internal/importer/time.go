package importer

import (
	"fmt"
	"strconv"
	"time"
)

// As seconds these are 1973 and 5138. A number outside them is more likely a
// date such as 20260102, or milliseconds, and is refused rather than misread.
const (
	minUnixSeconds = 100_000_000
	maxUnixSeconds = 100_000_000_000
)

func parseTime(text string) (time.Time, error) {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && minUnixSeconds <= seconds && seconds < maxUnixSeconds {
		return time.Unix(seconds, 0), nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	}
	return time.Time{}, fmt.Errorf("cannot read the time %.64q; use Unix seconds, or RFC 3339 such as 2026-01-02T03:04:05Z", text)
}
