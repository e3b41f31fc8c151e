package calendar

import (
	"iter"
	"time"
)

// exportHeadStart leaves out of the default window what would expire before it is read.
const exportHeadStart = time.Minute

// ExportSpan widens a window to the kept parts of the whole steps that have
// begun, and is empty if none has. The zero window is all that is kept at that step.
func (c Calendar) ExportSpan(w Window, step Step, now time.Time) (Span, error) {
	if err := c.CheckStep(w, step, now); err != nil {
		return Span{}, err
	}
	if w == (Window{}) {
		w = Between(c.Time(c.Oldest(step.Tier, now.Add(exportHeadStart)).Start), time.Time{})
	}
	from, to, err := c.exact(w, now)
	if err != nil {
		return Span{}, err
	}
	first, whole, err := c.Steps(Between(from, from.Add(time.Nanosecond)), step, now, 1)
	if len(first) == 0 {
		return Span{whole.Start, whole.Start}, err
	}
	return Span{first[0].Buckets[0].Start, c.step(step, min(to.Add(-time.Nanosecond).Unix(), now.Unix())).End}, nil
}

// ExportSteps yields the steps of such a span, cut where a month begins: one
// row for a week that lies in two months would make one of those months wrong.
func (c Calendar) ExportSteps(span Span, step Step) iter.Seq[Cover] {
	return func(yield func(Cover) bool) {
		for at := span.Start; at < span.End; {
			buckets := c.Run(step.Tier, Span{at, c.step(step, at).End})
			for i := 1; i < len(buckets); i++ {
				if firstOfMonth := buckets[i].Date%100 == 1; firstOfMonth {
					buckets = buckets[:i]
				}
			}
			cover := Cover{Span{at, buckets[len(buckets)-1].End}, buckets}
			if at = cover.End; !yield(cover) {
				return
			}
		}
	}
}
