package importer

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/calendar"
)

// writtenTime is a time as written. Its parsers word their errors to continue a
// sentence that begins `the time "..."`.
type writtenTime struct {
	// at is the instant if there is an offset, or else the clock's reading as if in UTC.
	at                  time.Time
	hasClock, hasOffset bool
}

// parsedTime is the result of parsing a row's time.
type parsedTime struct {
	date, clock string
	written     writtenTime
	err         error
	// accepted is the instant, once a row with this time has been taken.
	accepted time.Time
}

// readTime sets a row's time. An unclear zone ends the file, since it is unclear for all such rows.
func (r *rowReader) readTime(row *LogRow, date, clock string) error {
	parsed := r.parseTime(date, clock)
	row.At = parsed.accepted
	row.Local = !parsed.written.hasOffset
	if !row.At.IsZero() {
		return nil
	}
	explain := func(err error) error {
		return fmt.Errorf("the time %.64q %w", csvtext.Tidy(csvtext.Tidy(date)+" "+csvtext.Tidy(clock)), err)
	}
	if parsed.err != nil {
		return row.refuse(BadTime, explain(parsed.err))
	}
	zone, err := r.zoneOf(parsed.written)
	if err != nil {
		return fmt.Errorf("%s: %w", row.Where(), explain(err))
	}
	row.At, err = r.instantOf(parsed.written, zone)
	if err != nil {
		return row.refuse(BadTime, explain(err))
	}
	if cause, err := r.options.Namespace.checkTime(row.At); err != nil {
		return row.refuse(cause, explain(fmt.Errorf("cannot be stored: %w", err)))
	}
	parsed.accepted = row.At
	return nil
}

// zoneOf returns the zone in which a time was written.
func (r *rowReader) zoneOf(written writtenTime) (*time.Location, error) {
	zone := r.options.Zone
	home := r.options.Namespace.Calendar.Zone
	switch {
	case written.hasOffset:
		zone = written.at.Location()
	case zone != nil:
	case home == nil:
		return nil, errors.New("has no offset, and the namespace's zone is not known; pass --time-zone")
	case written.hasClock && !isUTC(home):
		return nil, fmt.Errorf("has no offset, so it may be in UTC or local; "+
			"pass --time-zone UTC, --time-zone %s, or the zone that the file was written in", home)
	default:
		return home, nil
	}
	if !written.hasClock && home != nil && !sameDay(written.at, zone, home) {
		return nil, fmt.Errorf("is a date in another zone, which lies on two days in %s; "+
			"name the column of times of day with --clock-column, or read the dates as written with --time-zone %[1]s",
			home)
	}
	return zone, nil
}

// isUTC is also true of the zones that always agree with it.
func isUTC(zone *time.Location) bool {
	now := time.Now().In(zone)
	_, offset := now.Zone()
	_, nextChange := now.ZoneBounds()
	return offset == 0 && nextChange.IsZero()
}

// sameDay is true if a date begins at the same instant in two zones.
func sameDay(date time.Time, a, b *time.Location) bool {
	year, month, day := date.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, a).Equal(time.Date(year, month, day, 0, 0, 0, 0, b))
}

func (r *rowReader) instantOf(written writtenTime, zone *time.Location) (time.Time, error) {
	switch {
	case written.hasOffset:
		return written.at, nil
	case !written.hasClock:
		return firstInstant(written.at, zone)
	}
	instants := instantsShowing(written.at, zone)
	switch {
	case len(instants) == 0:
		return time.Time{}, fmt.Errorf("does not exist in %s, where the clocks skipped it; "+
			"check --time-zone, or write the time with its offset", zone)
	case len(instants) > 1 && !r.options.Namespace.Slot(instants[0]).Equal(r.options.Namespace.Slot(instants[1])):
		return time.Time{}, fmt.Errorf("happened twice in %s, where the clocks went back; write it as %s or %s",
			zone, instants[0].Format(time.RFC3339), instants[1].Format(time.RFC3339))
	}
	return instants[0], nil
}

func (r *rowReader) isTime(date, clock string) bool { return r.parseTime(date, clock).err == nil }

// parseTime remembers its last result: a table asks about each time before it is
// read, and rows in a log often share one.
func (r *rowReader) parseTime(date, clock string) *parsedTime {
	last := &r.lastTime
	if date != "" && date == last.date && clock == last.clock {
		return last
	}
	*last = parsedTime{date: date, clock: clock}
	switch {
	case !utf8.ValidString(date) || !utf8.ValidString(clock):
		last.err = errors.New("is not UTF-8; " + nameTheEncoding)
	case r.options.Columns.Clock == "":
		last.written, last.err = r.options.TimeFormat.parse(csvtext.Tidy(date))
	default:
		last.written, last.err = r.options.TimeFormat.parseWithClock(csvtext.Tidy(date), csvtext.Tidy(clock))
	}
	return last
}

// instantsShowing returns the instants at which a zone's clocks show a
// reading, oldest first: none if they skipped it, two if they went back over it.
func instantsShowing(reading time.Time, zone *time.Location) []time.Time {
	var instants []time.Time
	for _, distance := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := reading.Add(distance).In(zone).Zone()
		at := reading.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := at.Zone(); actual == offset && !slices.ContainsFunc(instants, at.Equal) {
			instants = append(instants, at)
		}
	}
	return instants
}

// firstInstant finds a date's start through its noon, since midnight may be skipped or repeated.
func firstInstant(date time.Time, zone *time.Location) (time.Time, error) {
	noons := instantsShowing(date.Add(12*time.Hour), zone)
	if len(noons) == 0 {
		return time.Time{}, fmt.Errorf("is a day that %s skipped; check --time-zone", zone)
	}
	days := calendar.Calendar{Zone: zone}
	return days.Time(days.Buckets(noons[0].Unix())[calendar.Day].Start), nil
}
