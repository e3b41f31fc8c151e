package importer

import (
	"errors"
	"fmt"
	"slices"
	"time"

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
)

func (r *reader) readTime(text string) (time.Time, error) {
	written, err := r.parseTime(text)
	if err != nil || written.kind == instant {
		return written.at, err
	}
	if r.Zone == nil {
		return time.Time{}, errors.New("has no offset, and the namespace's zone is not known; pass --time-zone")
	}
	if written.kind == dateOnly {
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

func (r *reader) parseTime(text string) (stamp, error) {
	switch {
	case text == "":
		return stamp{}, errors.New("is empty; give every row a time")
	case r.TimeFormat.layout != "":
		return r.TimeFormat.parse(text)
	case isDigits(text) || decimalNumber.MatchString(text):
		at, err := parseUnix(text)
		return stamp{at, instant}, err
	}
	return parseDate(text)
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
