package calendar

import (
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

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
				return fault.New(fault.ErrBadRequest,
					"%s is %s but %s is %s: keep each tier at least as long as the finer ones",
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

// ErrNotKept marks the refusals that a longer retention could lift.
var ErrNotKept = errors.New("not kept")

// Kept reports whether a query may plan on the bucket.
func (c Calendar) Kept(b Bucket, now time.Time) bool { return c.readable(b, now.Add(Grace)) }

// readable reports whether the bucket's keys can be relied on at a time. A minute or an hour that may
// have expired once cannot, and its day is read instead. A day has nothing coarser, so it always can.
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
		return fault.New(errors.Join(fault.ErrTooOld, ErrNotKept),
			"%s is before the oldest kept day, %s (--keep-days is %s): "+
				"use a later time, or a namespace that keeps more days",
			t.In(c.Zone).Format(time.RFC3339), c.Time(oldest).Format(time.DateOnly), FormatDuration(c.Keep[Day]))
	}
	return nil
}

// Stored returns every bucket of a tier whose keys may exist, oldest first.
func (c Calendar) Stored(tier Tier, now time.Time) []Bucket {
	return c.Run(tier, Span{c.Widest().Oldest(tier, now.Add(-Grace)).Start, now.Add(Grace).Unix()})
}

// StoredFrom is Stored, less the buckets before a date that even the default retention would not keep.
// A century of minutes is too many to list when only a few days have any.
func (c Calendar) StoredFrom(tier Tier, first Date, now time.Time) []Bucket {
	lookBack := DefaultKeep[tier]
	if first != 0 {
		lookBack = max(lookBack, now.Sub(c.Time(c.StartOf(first))))
	}
	c.Keep = c.Widest().Keep
	c.Next, c.Former = Keep{}, Keep{}
	c.Keep[tier] = min(c.Keep[tier], lookBack)
	return c.Stored(tier, now)
}
