// Package calendar cuts time into minutes, hours and days of a zone, and
// turns a query's window into the buckets that cover it. Instants of type
// int64 are Unix seconds.
//
// calendar.go has the buckets, and keep.go says which of them the retention keeps. window.go is a
// window as a query states it, cover.go rounds one to buckets, and steps.go cuts one into steps.
package calendar

import (
	"time"
)

const (
	minute = 60
	hour   = 60 * minute

	// Grace is how long a bucket outlives its retention, for cursors and slow clocks.
	Grace = 10 * time.Minute
	// CloseAfter is how long after its end a bucket still expects regular flushes.
	CloseAfter = 30 * time.Second

	// MaxKeep is the longest retention.
	MaxKeep = 36500 * 24 * time.Hour
)

// Tier is the length of a bucket.
type Tier uint8

// The tiers, finest first.
const (
	Minute Tier = iota
	Hour
	Day
)

// Tiers lists the tiers, finest first.
var Tiers = [...]Tier{Minute, Hour, Day}

func (t Tier) String() string { return [...]string{"minute", "hour", "day"}[t] }

// Flag is the setting that says how long the tier is kept.
func (t Tier) Flag() string { return "--keep-" + t.String() + "s" }

// Calendar is a namespace's view of time.
type Calendar struct {
	Zone *time.Location
	// Keep is the retention that queries go by.
	Keep Keep
	// Next is a longer retention to which TTLs are being raised, or zero.
	Next Keep
	// Former is a longer retention whose surplus is being discarded, or zero.
	Former Keep
	// WholeSince is, for each tier, the instant before which buckets
	// may have expired under a shorter retention, or 0.
	WholeSince [len(Tiers)]int64
}

// Span is the time from Start up to but not including End, in whole minutes.
type Span struct{ Start, End int64 }

// Holds reports whether the instant lies in the span.
func (s Span) Holds(instant int64) bool { return s.Start <= instant && instant < s.End }

// Bucket is one minute, hour or day.
type Bucket struct {
	Span
	Tier Tier
	Date Date // the local day that the bucket lies in
}

// ClosesAt is when the bucket stops being the target of regular flushes.
func (b Bucket) ClosesAt() time.Time { return time.Unix(b.End, 0).Add(CloseAfter) }

// MinuteOf returns the start of the minute that holds t.
func MinuteOf(t time.Time) int64 { return floor(t.Unix(), minute) }

// Time returns the instant in the calendar's zone.
func (c Calendar) Time(instant int64) time.Time { return time.Unix(instant, 0).In(c.Zone) }

// Buckets returns the minute, hour and day that hold the instant.
func (c Calendar) Buckets(instant int64) [len(Tiers)]Bucket {
	start := floor(instant, minute)
	hour, day, isSteady := c.steadyBuckets(start)
	if !isSteady {
		hour, day = c.hour(start), c.day(start)
	}
	return [...]Bucket{
		{Span: Span{start, start + minute}, Tier: Minute, Date: day.Date},
		{Span: hour, Tier: Hour, Date: day.Date},
		day,
	}
}

// steadyBuckets returns the hour and the day of a minute, if the zone's offset
// stays the same for days around it. That is several times as fast as hour and day.
func (c Calendar) steadyBuckets(instant int64) (_ Span, _ Bucket, isSteady bool) {
	const oneDay, margin = 24 * hour, 3 * 24 * hour
	t := c.Time(instant)
	since, until := t.ZoneBounds()
	_, seconds := t.Zone()
	offset := int64(seconds)
	hasChange := (!since.IsZero() && instant-since.Unix() < margin) || (!until.IsZero() && until.Unix()-instant < margin)
	if hasChange || offset%minute != 0 {
		return Span{}, Bucket{}, false
	}
	hourStart, dayStart := floor(instant+offset, hour)-offset, floor(instant+offset, oneDay)-offset
	return Span{hourStart, hourStart + hour}, Bucket{Span: Span{dayStart, dayStart + oneDay}, Tier: Day, Date: DateOf(t)}, true
}

// hour returns the wall-clock hour of a minute, cut short where the zone's
// offset changes inside it, as on Lord Howe Island.
func (c Calendar) hour(instant int64) Span {
	offset := c.offset(instant)
	start := floor(instant+offset, hour) - offset
	span := Span{start, start + hour}
	if c.offset(span.Start) != offset {
		span.Start = firstMinute(span.Start, instant, func(t int64) bool { return c.offset(t) == offset })
	}
	if c.offset(span.End-minute) != offset {
		span.End = firstMinute(instant, span.End, func(t int64) bool { return c.offset(t) != offset })
	}
	return span
}

func (c Calendar) day(instant int64) Bucket {
	date := DateOf(c.Time(instant))
	for {
		span := Span{c.StartOf(date), c.StartOf(date.add(0, 0, 1))}
		// The wall clock's date is off by one where clocks went back across midnight.
		switch {
		case instant < span.Start:
			date = date.add(0, 0, -1)
		case instant >= span.End:
			date = date.add(0, 0, 1)
		default:
			return Bucket{Span: span, Tier: Day, Date: date}
		}
	}
}

// offset returns the zone's offset in seconds, rounded down to whole minutes
// so that the mean solar times of old do not split a minute.
func (c Calendar) offset(instant int64) int64 {
	_, offset := c.Time(instant).Zone()
	return floor(int64(offset), minute)
}

func floor(value, unit int64) int64 { return value - (value%unit+unit)%unit }

// Run returns the buckets of one tier that overlap a span, oldest first.
func (c Calendar) Run(tier Tier, span Span) []Bucket {
	var buckets []Bucket
	for at := span.Start; at < span.End; {
		bucket := c.Buckets(at)[tier]
		buckets = append(buckets, bucket)
		at = bucket.End
	}
	return buckets
}
