package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/calendar"
)

// stamp is a time as written. Its parsers word their errors to continue a
// sentence that begins `the time "..."`.
type stamp struct {
	// at is the instant, or else the wall clock's reading as if in UTC.
	at   time.Time
	kind stampKind
}

type stampKind uint8

const (
	instant stampKind = iota
	wallClock
	dateOnly
	dateWithOffset // at is its midnight, at that offset
)

// parsedTime is the outcome of parsing a row's time.
type parsedTime struct {
	date, clock string
	stamp       stamp
	err         error
}

func (r *reader) readTime(line int, date, clock string) (time.Time, error) {
	written, err := r.parseTime(date, clock)
	if err != nil {
		return time.Time{}, err
	}
	at, err := r.instantOf(written)
	if zone := r.Namespace.Zone; err == nil && zone != nil && (written.kind == dateOnly || written.kind == dateWithOffset) && at.In(zone).Day() != at.Day() {
		r.warnOnce(line, "the date %.64q has no time of day, so it counts on %s, when it begins in the namespace's zone; pass --clock-column if the file has times of day, or read the dates in %s to keep them as written",
			date, at.In(zone).Format(time.DateOnly), zone)
	}
	return at, err
}

func (r *reader) instantOf(written stamp) (time.Time, error) {
	switch {
	case written.kind == instant || written.kind == dateWithOffset:
		return written.at, nil
	case r.Zone == nil:
		return time.Time{}, errors.New("has no offset, and the namespace's zone is not known; pass --time-zone")
	case written.kind == dateOnly:
		return firstInstant(written.at, r.Zone)
	}
	instants := instantsShowing(written.at, r.Zone)
	switch {
	case len(instants) == 0:
		return time.Time{}, fmt.Errorf("does not exist in %s, where the clocks skipped it; check --time-zone, or write the time with its offset", r.Zone)
	case len(instants) > 1 && !r.Namespace.Slot(instants[0]).Equal(r.Namespace.Slot(instants[1])):
		return time.Time{}, fmt.Errorf("happened twice in %s, where the clocks went back; write it as %s or %s",
			r.Zone, instants[0].Format(time.RFC3339), instants[1].Format(time.RFC3339))
	}
	return instants[0], nil
}

func (r *reader) isTime(date, clock string) bool {
	_, err := r.parseTime(date, clock)
	return err == nil
}

// parseTime remembers its last outcome, since a table asks about each row's time before it is read.
func (r *reader) parseTime(date, clock string) (stamp, error) {
	last := &r.lastTime
	if date == "" || date != last.date || clock != last.clock {
		*last = parsedTime{date: date, clock: clock}
		if text := strings.TrimSpace(plainSpaces(date)); r.Columns.Clock == "" {
			last.stamp, last.err = r.TimeFormat.parse(text)
		} else {
			last.stamp, last.err = r.TimeFormat.parseWithClock(text, strings.TrimSpace(plainSpaces(clock)))
		}
		if last.err != nil && !utf8.ValidString(date+clock) {
			last.err = errors.New("is not UTF-8; " + r.encodingCure)
		}
	}
	return last.stamp, last.err
}

// plainSpaces undoes what locales add unseen: no-break and narrow spaces, and marks of direction.
func plainSpaces(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r < utf8.RuneSelf:
			return r
		case unicode.Is(unicode.Zs, r):
			return ' '
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, text)
}

func joinTime(date, clock string) string {
	return strings.TrimSpace(strings.TrimSpace(date) + " " + strings.TrimSpace(clock))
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
