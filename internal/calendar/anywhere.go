package calendar

import (
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// This file has dates apart from any zone, for marks that give a date in place of a time.

const (
	// A date begins first in UTC+14, and ends last in UTC-12.
	eastmostOffset, westmostOffset = 14 * hour, -12 * hour

	civilDay = 24 * hour
)

// MidnightOf returns the midnight in UTC of the date that t shows in its own zone.
// It is DateOf(t).Midnight() for any year, and several times as fast.
func MidnightOf(t time.Time) int64 {
	_, offset := t.Zone()
	return floor(t.Unix()+int64(offset), civilDay)
}

// Midnight returns when the date begins in UTC.
func (d Date) Midnight() int64 { return d.civil().Unix() }

// Text returns the date in the form 2026-03-08.
func (d Date) Text() string { return formatMidnight(d.Midnight()) }

// DateAtMidnight undoes [Date.Midnight].
func DateAtMidnight(midnight int64) Date { return DateOf(time.Unix(midnight, 0).UTC()) }

// LatestDate returns the latest date that has begun somewhere on earth.
func LatestDate(now time.Time) Date { return DateOf(now.UTC().Add(eastmostOffset * time.Second)) }

// EndsEverywhere returns the first minute in which no zone has the date any more.
func (d Date) EndsEverywhere() int64 { return Anywhere(d.Midnight()).End }

// Anywhere returns the time in which some zone has the date of a midnight in UTC.
func Anywhere(midnight int64) Span {
	return Span{midnight - eastmostOffset, midnight + civilDay - westmostOffset}
}

// Day returns the bucket of a date. For one that the zone has skipped, that is the next day's.
func (c Calendar) Day(date Date) Bucket { return c.Buckets(c.StartOf(date))[Day] }

// RunsAnywhere reports whether the bucket holds the instant, or is a day whose date some zone has then.
func (b Bucket) RunsAnywhere(instant int64) bool {
	return b.Holds(instant) || (b.Tier == Day && Anywhere(b.Date.Midnight()).Holds(instant))
}

// ClosesEverywhereAt is ClosesAt for a day that gets marks for its date from every zone.
func (b Bucket) ClosesEverywhereAt() time.Time {
	return time.Unix(max(b.End, b.Date.EndsEverywhere()), 0).Add(CloseAfter)
}

// CheckBegun refuses the date of a midnight in UTC unless it has begun somewhere.
func CheckBegun(midnight int64, now time.Time) error {
	if Anywhere(midnight).Start <= now.Unix() {
		return nil
	}
	return fault.New(fault.ErrInFuture,
		"%s has not begun anywhere on earth, where the latest date is %s: check the clock and the date",
		formatMidnight(midnight), LatestDate(now).Text())
}

// CheckDateKept is CheckKept for the date of a midnight in UTC.
func (c Calendar) CheckDateKept(midnight int64, now time.Time) error {
	if now.Sub(time.Unix(Anywhere(midnight).Start, 0)) <= c.Keep[Day] {
		return nil
	}
	if oldest := c.Oldest(Day, now).Date.Midnight(); midnight < oldest {
		return fault.New(errors.Join(fault.ErrTooOld, ErrNotKept),
			"%s is before the oldest kept day, %s (--keep-days is %s): "+
				"use a later date, or a namespace that keeps more days",
			formatMidnight(midnight), formatMidnight(oldest), FormatDuration(c.Keep[Day]))
	}
	return nil
}

func formatMidnight(midnight int64) string { return time.Unix(midnight, 0).UTC().Format(time.DateOnly) }
