package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// dateAndClock splits a text into date, hour, minute, second, half of the day and zone.
	dateAndClock = regexp.MustCompile(`(?i)^(.+?)(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? *([AP]M)? *(.*)$`)
	fraction     = regexp.MustCompile(`\d{1,6}`) // as many digits as one %f takes
	signedOffset = regexp.MustCompile(`[+-]\d\d(:?\d\d)?`)
	// An abbreviation or a name after a numeric offset adds nothing to it.
	numericOffset = regexp.MustCompile(`^(?:UTC|GMT)?([+-])(\d\d)(?::?([0-5]\d))?(?: [A-Z]+| [+-]\d+| \(.*\)|\[.*\])?$`)
	// yearNotFirst is a date whose order depends on who wrote it.
	yearNotFirst = regexp.MustCompile(`^\d{1,2}([/.-])\d{1,2}[/.-](\d{4}|\d\d)$`)

	// dateLayouts are unambiguous: the year has four digits, and comes first unless the month is a name.
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006",
		"Mon, 2 Jan 2006", "Mon Jan 2 2006",
	}
)

// parseDate reads a date, with or without a time of day and an offset.
func parseDate(written string) (stamp, error) {
	text := strings.ToUpper(written)
	for _, layout := range []string{time.RFC3339, "20060102T150405Z0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			return stamp{at, instant}, nil
		}
	}
	parts := dateAndClock.FindStringSubmatch(text)
	if parts == nil {
		day, err := parseDay(text, written)
		return stamp{day, dateOnly}, err
	}
	day, err := parseDay(parts[1], written)
	if err != nil {
		return stamp{}, err
	}
	sinceMidnight, err := timeOfDay(atoi(parts[2]), atoi(parts[3]), atoi(parts[4]), parts[5])
	if err != nil || parts[6] == "" {
		return stamp{day.Add(sinceMidnight), wallClock}, err
	}
	offset, err := parseOffset(parts[6])
	return stamp{day.Add(sinceMidnight - offset), instant}, err
}

// parseDay reads text, the date part of written. It needs the rest only to suggest a --time-format.
func parseDay(text, written string) (time.Time, error) {
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			return day, nil
		}
	}
	if clockOnly.MatchString(text) {
		return time.Time{}, errors.New("starts with a time of day; if the date has a column of its own, name that with --time-column and this one with --clock-column, or else pass --time-format")
	}
	parts := yearNotFirst.FindStringSubmatch(text)
	if parts == nil {
		return time.Time{}, errors.New("is not a real date in a known form; write it like 2026-01-02T15:04:05Z, 2026-01-02 15:04:05, 2026-01-02 or Unix seconds, or pass --time-format")
	}
	year := "%Y"
	if len(parts[2]) == 2 {
		year = "%y"
	}
	format := func(fields ...string) string { return strings.Join(fields, parts[1]) + clockFormat(written) }
	return time.Time{}, fmt.Errorf("is ambiguous, as the order of day and month differs by country; pass --time-format, such as '%s' or '%s'",
		format("%d", "%m", year), format("%m", "%d", year))
}

// timeOfDay takes a half of "AM" or "PM", or "" for a 24-hour clock.
func timeOfDay(hour, minute, second int, half string) (time.Duration, error) {
	if hour > 23 || minute > 59 || second > 60 || (half != "" && (hour < 1 || hour > 12)) {
		return 0, errors.New("has no real time of day; write one from 00:00:00 to 23:59:59")
	}
	if half != "" {
		hour %= 12
	}
	if half == "PM" {
		hour += 12
	}
	// A leap second belongs to the minute that it ends.
	return time.Duration((hour*60+minute)*60+min(second, 59)) * time.Second, nil
}

// clockFormat is the --time-format of all that follows a time's date.
func clockFormat(written string) string {
	at := dateAndClock.FindStringSubmatchIndex(written)
	if at == nil {
		return ""
	}
	const date, hour, minute, second, half, zone = 2, 4, 6, 8, 10, 12 // a group's start; its end is next
	clock, end := "%H:%M", at[minute+1]
	if at[second] >= 0 {
		clock, end = "%H:%M:%S", at[second+1]
	}
	rest := written[end:at[zone]]
	if at[half] >= 0 {
		clock = strings.Replace(clock, "%H", "%I", 1)
		rest = written[end:at[half]] + "%p" + written[at[half+1]:at[zone]]
	}
	suffix := strings.ReplaceAll(written[at[zone]:], "%", "%%")
	if offset := signedOffset.FindString(suffix); offset != "" {
		suffix = strings.Replace(suffix, offset, "%z", 1)
	}
	return written[at[date+1]:at[hour]] + clock + fraction.ReplaceAllString(rest, "%f") + suffix
}

func parseOffset(text string) (time.Duration, error) {
	if text == "Z" || text == "UTC" || text == "GMT" {
		return 0, nil
	}
	parts := numericOffset.FindStringSubmatch(text)
	if parts == nil || atoi(parts[2]) > 23 {
		return 0, fmt.Errorf("ends in %.20q, which is not an offset such as +01:00; a zone's abbreviation can mean several, so spell it out in --time-format and pass --time-zone", text)
	}
	return offsetOf(parts[1], parts[2], parts[3]), nil
}

// offsetOf joins the parts of an offset that a pattern has matched.
func offsetOf(sign, hours, minutes string) time.Duration {
	return time.Duration(atoi(sign+hours)*60+atoi(sign+minutes)) * time.Minute
}
