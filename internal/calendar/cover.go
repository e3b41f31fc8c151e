package calendar

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// Cover is a span and the coarsest buckets that tile it, oldest first.
// Buckets too far in the future to hold anybody are left out.
type Cover struct {
	Span
	Buckets []Bucket
}

// ClockLead bounds how far ahead of ours another process's clock is looked for.
const ClockLead = 24 * time.Hour

// Resolve rounds each edge of a window outward to the finest tier that is
// still kept there, so that nobody inside the window is missed.
func (c Calendar) Resolve(w Window, now time.Time) (Cover, error) {
	from, to, err := c.exact(w, now)
	if err != nil {
		return Cover{}, err
	}
	firsts := c.Buckets(from.Unix())
	first := firsts[slices.IndexFunc(firsts[:], func(b Bucket) bool { return c.Kept(b, now) })]

	// The end may be as fine as a tier only if the whole run of that tier's
	// buckets leading up to it is kept. Whole days always are.
	var cover Cover
	for _, last := range c.Buckets(to.Add(-time.Nanosecond).Unix()) {
		cover = c.Cover(Span{first.Start, last.End}, now)
		if !slices.ContainsFunc(cover.Buckets, func(b Bucket) bool { return !c.Kept(b, now) }) {
			break
		}
	}
	return cover, nil
}

// Resume returns the buckets of a span that Resolve gave earlier. They stay
// readable for Grace after they have left retention.
func (c Calendar) Resume(span Span, now time.Time) (Cover, error) {
	expired := fault.New(fault.ErrBadWindow, "the cursor's window is no longer kept: start again without a cursor")
	if span.Start < c.Oldest(Day, now.Add(-Grace)).Start {
		return Cover{}, expired
	}
	if span.Start >= span.End || span.Start%minute != 0 || span.End%minute != 0 || span.End > Date((maxYear+1)*10000+1201).civil().Unix() {
		return Cover{}, fault.New(fault.ErrBadWindow, "the cursor's window is not valid: pass next_cursor on unchanged")
	}
	cover := c.Cover(span, now)
	if slices.ContainsFunc(cover.Buckets, func(b Bucket) bool { return !c.readable(b, now) }) {
		return Cover{}, expired
	}
	return cover, nil
}

// Cover tiles a span without regard to what is kept.
func (c Calendar) Cover(span Span, now time.Time) Cover {
	cover := Cover{Span: span}
	for at, end := span.Start, min(span.End, now.Add(ClockLead).Unix()); at < end; {
		candidates := c.Buckets(at)
		for _, bucket := range slices.Backward(candidates[:]) {
			if bucket.Start == at && bucket.End <= span.End {
				cover.Buckets = append(cover.Buckets, bucket)
				at = bucket.End
				break
			}
		}
	}
	return cover
}

// Stored returns every bucket of a tier whose keys may exist, oldest first.
func (c Calendar) Stored(tier Tier, now time.Time) []Bucket {
	return c.Run(tier, Span{c.Widest().Oldest(tier, now.Add(-Grace)).Start, now.Add(Grace).Unix()})
}

// StoredFrom is Stored, less the buckets before a date that even the default retention would not keep.
// A century of minutes is too many to list when only a few days have any.
func (c Calendar) StoredFrom(tier Tier, first Date, now time.Time) []Bucket {
	reach := DefaultKeep[tier]
	if first != 0 {
		reach = max(reach, now.Sub(c.Time(c.StartOf(first))))
	}
	c.Keep, c.Next, c.Former = c.Widest().Keep, Keep{}, Keep{}
	c.Keep[tier] = min(c.Keep[tier], reach)
	return c.Stored(tier, now)
}

// Run returns the buckets of one tier that overlap a span, oldest first.
func (c Calendar) Run(tier Tier, span Span) []Bucket {
	var buckets []Bucket
	for at := span.Start; at < span.End; at = buckets[len(buckets)-1].End {
		buckets = append(buckets, c.Buckets(at)[tier])
	}
	return buckets
}
