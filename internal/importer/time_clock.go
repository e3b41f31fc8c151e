package importer

import (
	"errors"
	"regexp"
	"time"
)

var clockOnly = regexp.MustCompile(`^\d{1,2}:\d\d`)

// parseWithClock reads a date and a time of day that have a column each.
func (f TimeFormat) parseWithClock(date, clock string) (stamp, error) {
	switch {
	case date == "" || clock == "":
		return stamp{}, errors.New("lacks its date or its time of day; give every row both")
	case f.layout != "" && f.kind != dateOnly:
		// 130 would be read as 13:00.
		if isDigits(clock) && len(clock) > 1 && len(clock)%2 == 1 {
			return stamp{}, errors.New("has a time of day that lost its leading zero; save the original again with the column as text")
		}
		return f.parse(date + " " + clock)
	case !clockOnly.MatchString(clock):
		return stamp{}, errors.New("has no time of day like 15:04:05 or 3:04 PM in --clock-column; write one, or pass a --time-format for both columns with a space between them")
	}
	day, err := f.parse(date)
	if err != nil {
		return stamp{}, err
	}
	// Spreadsheets and data frames write a date with a midnight.
	if day.kind != dateOnly && (day.kind != wallClock || !day.at.Equal(day.at.Truncate(24*time.Hour))) {
		return stamp{}, errors.New("has a time of day or an offset in --time-column already; leave out --clock-column")
	}
	return parseDate(day.at.Format(time.DateOnly) + " " + clock)
}
