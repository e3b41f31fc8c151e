// Package calendar cuts time into minutes, hours and days of a zone, and
// turns a query's window into the buckets that cover it. Instants of type
// int64 are Unix seconds.
package calendar

import (
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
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

// Keep is the retention of each tier.
type Keep [len(Tiers)]time.Duration

// DefaultKeep applies where a new namespace is given no retention.
var DefaultKeep = Keep{2 * time.Hour, 8 * 24 * time.Hour, 400 * 24 * time.Hour}

// Check refuses a retention that windows could not be planned on. Tiers that
// are zero are not set yet and pass.
func (k Keep) Check() error {
	for _, tier := range Tiers {
		keep := k[tier]
		if keep == 0 {
			continue
		}
		if keep < time.Minute || keep > MaxKeep || keep%time.Minute != 0 {
			return fault.New(fault.ErrBadRequest, "%s is %s: use whole minutes, from 1m to %s",
				tier.Flag(), FormatDuration(keep), FormatDuration(MaxKeep))
		}
		for _, finer := range Tiers[:tier] {
			if k[finer] > keep {
				return fault.New(fault.ErrBadRequest, "%s is %s but %s is %s: keep each tier at least as long as the finer ones",
					finer.Flag(), FormatDuration(k[finer]), tier.Flag(), FormatDuration(keep))
			}
		}
	}
	return nil
}

// Longest returns the longer retention of each tier.
func (k Keep) Longest(other Keep) Keep {
	for tier := range k {
		k[tier] = max(k[tier], other[tier])
	}
	return k
}

// Calendar is a namespace's view of time.
type Calendar struct {
	Zone *time.Location
	// Keep is the retention that queries go by.
	Keep Keep
	// Next is set while TTLs are being raised to it, and Former while what only it kept is being discarded.
	Next, Former Keep
	// WholeSince is, for each tier, the instant before which buckets may have expired under a shorter retention, or 0.
	WholeSince [len(Tiers)]int64
}

// ErrNotKept marks the refusals that a longer retention could lift.
var ErrNotKept = errors.New("not kept")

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
	day := c.day(start)
	return [...]Bucket{
		{Span: Span{start, start + minute}, Tier: Minute, Date: day.Date},
		{Span: c.hour(start), Tier: Hour, Date: day.Date},
		day,
	}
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

// offset is rounded down to whole minutes, so that the mean solar times of
// old do not split a minute.
func (c Calendar) offset(instant int64) int64 {
	_, offset := c.Time(instant).Zone()
	return floor(int64(offset), minute)
}

// Kept reports whether a query may plan on the bucket.
func (c Calendar) Kept(b Bucket, now time.Time) bool { return c.readable(b, now.Add(Grace)) }

// readable is false for a minute or an hour that is not whole, since a coarser
// bucket has its users. A day has none, so it is read for what it holds.
func (c Calendar) readable(b Bucket, at time.Time) bool {
	return c.Expires(b).After(at) && (b.Tier == Day || !c.HasExpired(b.Tier, b.Start))
}

// HasExpired reports whether the tier may have lost the instant to an earlier, shorter retention.
func (c Calendar) HasExpired(tier Tier, instant int64) bool {
	return c.WholeSince[tier] != 0 && instant < c.WholeSince[tier]
}

// TTL is how much longer the bucket's keys must exist, for a retention that is being raised too.
func (c Calendar) TTL(b Bucket, now time.Time) time.Duration {
	c.Keep = c.Keep.Longest(c.Next)
	return c.Expires(b).Sub(now)
}

// IsChanging reports whether a change of retention has begun and not ended.
func (c Calendar) IsChanging() bool { return c.Next != Keep{} || c.Former != Keep{} }

// Widest returns the calendar by which keys may exist while the retention is changing.
func (c Calendar) Widest() Calendar {
	c.Keep = c.Keep.Longest(c.Next).Longest(c.Former)
	return c
}

// Expires is until when a query can count on the bucket's keys.
func (c Calendar) Expires(b Bucket) time.Time { return time.Unix(b.End, 0).Add(c.Keep[b.Tier] + Grace) }

// Oldest returns the oldest bucket of a tier that is kept.
func (c Calendar) Oldest(tier Tier, now time.Time) Bucket {
	return c.Buckets(now.Add(-c.Keep[tier]).Unix())[tier]
}

// OldestWhole returns the oldest bucket of a tier that is kept and has never expired.
func (c Calendar) OldestWhole(tier Tier, now time.Time) Bucket {
	oldest := c.Oldest(tier, now)
	if c.HasExpired(tier, oldest.Start) {
		return c.Buckets(c.WholeSince[tier])[tier]
	}
	return oldest
}

// CheckKept refuses an instant that lies before the oldest kept day.
func (c Calendar) CheckKept(t, now time.Time) error {
	if now.Sub(t) <= c.Keep[Day] {
		return nil
	}
	if oldest := c.Oldest(Day, now).Start; t.Unix() < oldest {
		return fault.New(errors.Join(fault.ErrTooOld, ErrNotKept), "%s is before the oldest kept day, %s (--keep-days is %s): use a later time, or a namespace that keeps more days",
			t.In(c.Zone).Format(time.RFC3339), c.Time(oldest).Format(time.DateOnly), FormatDuration(c.Keep[Day]))
	}
	return nil
}

func floor(value, unit int64) int64 { return value - (value%unit+unit)%unit }
