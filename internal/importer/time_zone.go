package importer

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// formatToken is a directive, a place such as Etc/GMT+5, an offset or a word.
	formatToken = regexp.MustCompile(`(?i)%:*.|[a-z]+/[a-z_/]+(?:[+-]\d+)?|(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?\b|[a-z]+`)
	// After these a hyphen and two digits are one more field, as in %H-%M-00.
	hyphenatedField = regexp.MustCompile(`(-%.|%[YymdeF])$`)
	// zoneLike matches too much on purpose: asking for --time-zone needlessly is better than a wrong zone.
	zoneLike     = regexp.MustCompile(`^([A-Z]T$|[A-Za-z]{3}|[A-Za-z]+/)`)
	literalClock = regexp.MustCompile(`[T ]\d\d?:\d\d(:\d\d)?`)
)

// literalZone is what a format's plain text says about the zone. The library
// matches that text and gives it no meaning.
type literalZone struct {
	offset    time.Duration
	hasOffset bool
	// name may stand for a zone, and is set only when there is no offset.
	name string
}

func findLiteralZone(layout string) (literalZone, error) {
	var zone literalZone
	var name, lastOffset string
	for _, at := range formatToken.FindAllStringIndex(layout, -1) {
		token := layout[at[0]:at[1]]
		offset, isOffset := literalOffset(layout[:at[0]], token)
		switch {
		case isOffset && (offset.Abs() >= 24*time.Hour || (zone.hasOffset && offset != zone.offset)):
			return literalZone{}, fmt.Errorf("%q does not spell out one real offset; use %%z for it", layout)
		case isOffset:
			zone, lastOffset = literalZone{offset: offset, hasOffset: true}, token
		case name == "" && zoneLike.MatchString(token):
			name = token
		}
	}
	// "GMT Standard Time" is London, which leaves GMT in summer.
	if !zone.hasOffset || (name != "" && strings.EqualFold(lastOffset, "GMT")) {
		return literalZone{name: name}, nil
	}
	if strings.ContainsAny(literalClock.FindString(layout), "123456789") {
		return literalZone{}, fmt.Errorf("%q spells out a time of day, which would be read as midnight; use %%H:%%M:%%S", layout)
	}
	return zone, nil
}

func literalOffset(before, token string) (offset time.Duration, found bool) {
	switch strings.ToUpper(token) {
	case "Z", "UT", "UTC", "GMT":
		return 0, true
	}
	parts := formatToken.FindStringSubmatch(token)
	if parts[1] == "" || (token[0] == '-' && parts[3] == "" && hyphenatedField.MatchString(before)) {
		return 0, false
	}
	return offsetOf(parts[1], parts[2], parts[3]), true
}
