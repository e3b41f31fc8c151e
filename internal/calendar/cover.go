package calendar

import (
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// Cover is a span and the coarsest buckets that tile it, oldest first.
// Buckets too far in the future to hold anybody are left out.
type Cover struct {
	Span
	Buckets []Bucket
}

// HasDay reports whether the cover has the bucket of a whole day. Only that holds the marks for its date.
func (c *Cover) HasDay(date Date) bool {
	i := sort.Search(len(c.Buckets), func(i int) bool { return c.Buckets[i].Date >= date })
	return i < len(c.Buckets) && c.Buckets[i].Date == date && c.Buckets[i].Tier == Day
}

// Endless is the end of the cover of "all", which has every day that can hold marks. It is no time to
// show: an answer ends with today, or with the last day that has marks.
const Endless = 1 << 40

// LastDay returns the last day that can hold marks. Where it is latest on earth, the date is up to two ahead.
func (c Calendar) LastDay(now time.Time) Date { return c.DateAt(now).add(0, 0, 2) }

// ClockLead bounds how far ahead of ours another process's clock is looked for.
const ClockLead = 24 * time.Hour

// Resolve rounds each edge of a window outward to the finest tier that is
// still kept there, so that nobody inside the window is missed. It refuses a
// window with both edges that this would turn into another question, unless Widen allows it.
func (c Calendar) Resolve(w Window, now time.Time) (Cover, error) {
	return c.resolve(w, now, func(from, to time.Time) Cover { return c.roundOutward(from, to, now) })
}

func (c Calendar) resolve(w Window, now time.Time, roundOutward func(from, to time.Time) Cover) (Cover, error) {
	from, to, err := c.exact(w, now)
	if err != nil {
		return Cover{}, err
	}
	if w.isAll() {
		cover := roundOutward(from, c.Time(c.EndOf(c.LastDay(now))))
		cover.End = Endless
		return cover, nil
	}
	cover := roundOutward(from, to)
	if w.to.set && !w.widen && c.growsTooMuch(from, to, cover.Span) {
		return Cover{}, c.refuseGrowth(from, to, cover)
	}
	return cover, nil
}

func (c Calendar) roundOutward(from, to, now time.Time) Cover {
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
	return cover
}

// growsTooMuch reports whether rounding has added over a quarter to the window, and also
// more than the two minutes that rounding to minutes alone can add.
func (c Calendar) growsTooMuch(from, to time.Time, rounded Span) bool {
	growth := from.Sub(c.Time(rounded.Start)) + c.Time(rounded.End).Sub(to)
	return growth > 2*time.Minute && growth > to.Sub(from)/4
}

// refuseGrowth returns the error for such a window. It offers the rounded window, and first a nearer one if any.
func (c Calendar) refuseGrowth(from, to time.Time, cover Cover) error {
	format := func(t time.Time) string { return t.In(c.Zone).Format(time.RFC3339) }
	parameters := func(span Span) string {
		return "from=" + format(c.Time(span.Start)) + " to=" + format(c.Time(span.End))
	}
	choices := "the wider " + parameters(cover.Span)
	nearest := c.nearest(from, to, cover)
	if nearest != cover.Span {
		choices = "the nearest window, " + parameters(nearest) + ", or " + choices
	}
	return fault.New(errors.Join(fault.ErrBadWindow, ErrNotKept),
		"the window from %s to %s would grow by over a quarter, since finer buckets there have expired: "+
			"ask for %s, which widen=true also gives (--widen, or Widen in Go)",
		format(from), format(to), choices)
}

// nearest returns the span closest to from and to among the cover with and without its outermost buckets.
func (c Calendar) nearest(from, to time.Time, cover Cover) Span {
	distance := func(span Span) time.Duration {
		return c.Time(span.Start).Sub(from).Abs() + c.Time(span.End).Sub(to).Abs()
	}
	first, last := cover.Buckets[0], cover.Buckets[len(cover.Buckets)-1]
	nearest := cover.Span
	for _, span := range []Span{{cover.Start, last.Start}, {first.End, cover.End}, {first.End, last.Start}} {
		if span.Start < span.End && distance(span) < distance(nearest) {
			nearest = span
		}
	}
	return nearest
}

// Resume returns the buckets of a span that Resolve gave earlier. They stay
// readable for Grace after they have left retention.
func (c Calendar) Resume(span Span, now time.Time) (Cover, error) {
	expired := fault.New(fault.ErrBadWindow, "the cursor's window is no longer kept: start again without a cursor")
	if span.Start < c.Oldest(Day, now.Add(-Grace)).Start {
		return Cover{}, expired
	}
	latest := Date((maxYear+1)*10000 + 1201).civil().Unix()
	if span.Start >= span.End || span.Start%minute != 0 || span.End%minute != 0 || span.End > latest {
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
	end := span.End
	if end > now.Add(ClockLead).Unix() {
		end = min(end, c.EndOf(c.LastDay(now)))
	}
	for at := span.Start; at < end; {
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
