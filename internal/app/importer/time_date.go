package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/app/csvtext"
)

var (
	// dateAndClock splits a text into date, hour, minute, second, half of the day and zone.
	dateAndClock = regexp.MustCompile(`(?i)^(.+?)(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? *([AP]M\b)? *(.*)$`)
	clockOnly    = regexp.MustCompile(`^\d{1,2}:\d\d`)
	// An abbreviation or a name after a numeric offset adds nothing to it.
	numericOffset = regexp.MustCompile(`^(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?(?: [A-Z]+| [+-]\d+| \(.*\)|\[.*\])?$`)
	// yearNotFirst is a date whose order depends on who wrote it.
	yearNotFirst = regexp.MustCompile(`^\d{1,2}([/.-])\d{1,2}[/.-](\d{4}|\d\d)$`)

	// dottedHalves are AM and PM in Spanish and Canadian times.
	dottedHalves = strings.NewReplacer("a. m.", "AM", "p. m.", "PM", "a.m.", "AM", "p.m.", "PM")

	// usualLayouts are tried first, since that is much faster than dateAndClock.
	usualLayouts = []string{time.RFC3339, time.DateTime, "20060102T150405Z0700"}
	// dateLayouts are unambiguous: the year has four digits, and comes first unless the month is a name.
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006",
		"Mon, 2 Jan 2006", "Mon Jan 2 2006",
	}
)

// parse reads a date, with or without a time of day and an offset. A format may describe the date alone.
func (f TimeFormat) parse(text string) (writtenTime, error) {
	if strings.Contains(text, "m.") {
		text = dottedHalves.Replace(text)
	}
	switch {
	case text == "":
		return writtenTime{}, errors.New("is empty; give every row a time, and remove any row of totals")
	case f.layout != "":
		whole, err := f.parseLayout(text)
		if err == nil || f.hasClock || f.hasOffset {
			return whole, err
		}
	case csvtext.IsDigits(text) || (!strings.ContainsAny(text, "-:") && decimalNumber.MatchString(text)):
		at, err := parseUnix(text)
		return writtenTime{at: at, hasClock: true, hasOffset: true}, err
	default:
		for _, layout := range usualLayouts {
			if at, err := time.Parse(layout, text); err == nil {
				return writtenTime{at: at, hasClock: true, hasOffset: layout != time.DateTime}, nil
			}
		}
	}
	parts := dateAndClock.FindStringSubmatch(text)
	if parts == nil {
		return f.parseDay(text)
	}
	day, err := f.parseDay(parts[1])
	if err != nil {
		return writtenTime{}, err
	}
	sinceMidnight, err := timeOfDay(atoi(parts[2]), atoi(parts[3]), atoi(parts[4]), strings.ToUpper(parts[5]))
	if err != nil {
		return writtenTime{}, err
	}
	offset, hasOffset := parseOffset(parts[6])
	if parts[6] != "" && !hasOffset {
		return writtenTime{}, fmt.Errorf("ends in %.20q, which is not an offset such as +01:00; "+
			"a zone's abbreviation can mean several, so spell it out in --time-format and pass --time-zone", parts[6])
	}
	return writtenTime{at: day.at.Add(sinceMidnight - offset), hasClock: true, hasOffset: hasOffset}, nil
}

// parseWithClock reads a date and a time of day that have a column each.
func (f TimeFormat) parseWithClock(date, clock string) (writtenTime, error) {
	switch {
	case date == "" || clock == "":
		return writtenTime{}, errors.New("lacks its date or its time of day; give every row both")
	case f.hasClock && csvtext.IsDigits(clock) && len(clock) > 1 && len(clock)%2 == 1: // 130 would be read as 13:00
		return writtenTime{}, errors.New("has a time of day that lost its leading zero; " +
			"save the original again with the column as text")
	case f.hasClock || f.hasOffset:
		return f.parse(date + " " + clock)
	case !clockOnly.MatchString(clock):
		return writtenTime{}, errors.New("has no time of day like 15:04:05 or 3:04 PM in --clock-column; " +
			"write one, or pass a --time-format for both columns with a space between them")
	}
	day, err := f.parse(date)
	if err != nil {
		return writtenTime{}, err
	}
	// Spreadsheets and data frames write a date with a midnight.
	if day.hasOffset || !day.at.Equal(day.at.Truncate(24*time.Hour)) {
		return writtenTime{}, errors.New("has a time of day or an offset in --time-column already; " +
			"leave out --clock-column")
	}
	return TimeFormat{}.parse(day.at.Format(time.DateOnly) + " " + clock)
}

func (f TimeFormat) parseDay(text string) (writtenTime, error) {
	if f.layout != "" {
		return f.parseLayout(text)
	}
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			return writtenTime{at: day}, nil
		}
	}
	if clockOnly.MatchString(text) {
		return writtenTime{}, errors.New("starts with a time of day; " +
			"if the date has a column of its own, name that with --time-column and this one with --clock-column, " +
			"or else pass --time-format")
	}
	parts := yearNotFirst.FindStringSubmatch(text)
	if parts == nil {
		return writtenTime{}, errors.New("is not a real date in a known form; " +
			"write it like 2026-01-02T15:04:05Z, 2026-01-02 15:04:05, 2026-01-02 or Unix seconds, " +
			"or pass --time-format")
	}
	year := "%Y"
	if len(parts[2]) == 2 {
		year = "%y"
	}
	return writtenTime{}, fmt.Errorf("is ambiguous, as the order of day and month differs by country; "+
		"pass --time-format '%s' or '%s'",
		strings.Join([]string{"%d", "%m", year}, parts[1]), strings.Join([]string{"%m", "%d", year}, parts[1]))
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

func parseOffset(text string) (offset time.Duration, isOffset bool) {
	text = strings.ToUpper(text)
	parts := numericOffset.FindStringSubmatch(text)
	if parts == nil {
		return 0, text == "Z" || text == "UT" || text == "UTC" || text == "GMT"
	}
	return time.Duration(atoi(parts[1]+parts[2])*60+atoi(parts[1]+parts[3])) * time.Minute, true
}
