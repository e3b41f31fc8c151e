package calendar

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// Step is the length of the points of a series.
type Step struct {
	name string
	Tier Tier // of its buckets
	// first returns the first day of the step that holds a date, and days and
	// months lead to the next. It is nil for a step of one bucket.
	first        func(Date) Date
	days, months int
	// usual is how many steps a window has by default.
	usual int
}

var steps = []Step{
	{name: "minute", Tier: Minute, usual: 120},
	{name: "hour", Tier: Hour, usual: 24},
	{name: "day", Tier: Day, usual: 30},
	{name: "week", Tier: Day, usual: 12, first: Date.monday, days: 7},
	{name: "month", Tier: Day, usual: 12, first: func(d Date) Date { return d/100*100 + 1 }, months: 1},
}

func (s Step) String() string { return s.name }

// ParseStep reads a step that is no finer than the given tier.
func ParseStep(name string, finest Tier) (Step, error) {
	var names []string
	for _, step := range steps[finest:] {
		if step.name == name {
			return step, nil
		}
		names = append(names, step.name)
	}
	return Step{}, fault.New(fault.ErrBadRequest, "step is %.40q: use one of %s", name, strings.Join(names, ", "))
}

// Point is one step, and those of its buckets that are kept.
type Point struct {
	Cover
	Running, PartlyExpired bool
}

// Steps widens a window to whole steps and returns those that have begun,
// oldest first, and the span that they cover. It refuses more than limit.
func (c Calendar) Steps(w Window, step Step, now time.Time, limit int) ([]Point, Span, error) {
	if err := c.CheckStep(w, step, now); err != nil {
		return nil, Span{}, err
	}
	from, to := c.usualStart(step, now), now.Add(time.Nanosecond)
	if w != (Window{}) {
		var err error
		from, to, err = c.exact(w, now)
		if err != nil {
			return nil, Span{}, err
		}
	}
	oldest, err := c.oldestFor(step, from, now)
	if err != nil {
		return nil, Span{}, err
	}
	return c.cut(step, from, to, oldest, now, limit)
}

// oldestFor returns the start of the oldest kept bucket of a step's tier. It refuses steps from before that.
func (c Calendar) oldestFor(step Step, from, now time.Time) (int64, error) {
	oldest := c.Oldest(step.Tier, now).Start
	if from.Unix() < oldest {
		return 0, fault.New(errors.Join(fault.ErrBadWindow, ErrNotKept),
			"step=%s needs the %s tier, which is kept only from %s (%s is %s): use a coarser step or a later start",
			step.name, step.Tier, c.Time(oldest).Format(time.RFC3339), step.Tier.Flag(), FormatDuration(c.Keep[step.Tier]))
	}
	return oldest, nil
}

// StepsIn is [Calendar.Steps] for somebody in another zone, and for steps of a day or more. That zone says which
// dates the window has, and which one is running. The steps are the calendar's own days of those dates.
// The zero window is all that is kept.
func (c Calendar) StepsIn(zone *time.Location, w Window, step Step, now time.Time, limit int) ([]Point, Span, error) {
	there := Calendar{Zone: zone, Keep: c.Keep}
	if err := there.CheckStep(w, step, now); err != nil {
		return nil, Span{}, err
	}
	from, to, err := there.edges(cmp.Or(w, Period("all")), now)
	if err != nil {
		return nil, Span{}, err
	}
	first, last := there.DateAt(from), there.DateAt(to.Add(-time.Nanosecond))
	oldest := c.Oldest(Day, now)
	// What is kept may begin a date sooner or later than it would in that zone.
	if w == (Window{}) || w.isAll() {
		first = min(oldest.Date, last)
	} else if w.kind == lastKind && w.last <= c.Keep[Day] {
		first = min(max(first, oldest.Date), last)
	}
	start := c.Time(c.StartOf(first))
	if err := c.CheckKept(start, now); err != nil {
		return nil, Span{}, err
	}
	return c.cut(step, start, c.Time(c.EndOf(last)), oldest.Start, c.Time(c.StartOf(there.DateAt(now))), limit)
}

// MidnightIn returns the start, in another zone, of the date that an instant has in the calendar's own.
func (c Calendar) MidnightIn(zone *time.Location, instant int64) time.Time {
	there := Calendar{Zone: zone}
	return there.Time(there.StartOf(c.DateAt(time.Unix(instant, 0))))
}

// cut returns the steps from one time to another that have begun, and their span. Nothing is kept before oldest.
func (c Calendar) cut(step Step, from, to time.Time, oldest int64, now time.Time, limit int) ([]Point, Span, error) {
	whole := Span{c.step(step, from.Unix()).Start, c.step(step, to.Add(-time.Nanosecond).Unix()).End}
	var points []Point
	for at := whole.Start; at < whole.End && at <= now.Unix(); at = points[len(points)-1].End {
		if len(points) == limit {
			return nil, Span{}, fault.New(fault.ErrLimitExceeded,
				"the window has more than %d steps of a %s: use a coarser step or a shorter window", limit, step.name)
		}
		points = append(points, c.point(step, at, oldest, now))
	}
	if len(points) > 0 {
		whole.End = points[len(points)-1].End
	}
	return points, whole, nil
}

// StepsBefore returns the steps that lead up to some others, oldest first: count of them, or as many as are kept.
func (c Calendar) StepsBefore(later []Point, step Step, count int, now time.Time) (points []Point) {
	if len(later) == 0 {
		return nil
	}
	oldest := c.Oldest(step.Tier, now).Start
	for at := later[0].Start; len(points) < count && at > oldest; at = points[len(points)-1].Start {
		points = append(points, c.point(step, at-1, oldest, now))
	}
	slices.Reverse(points)
	return points
}

func (c Calendar) point(step Step, instant, oldest int64, now time.Time) Point {
	span := c.step(step, instant)
	buckets := c.Run(step.Tier, Span{max(span.Start, oldest), span.End})
	return Point{
		Cover:         Cover{span, buckets},
		Running:       span.End > now.Unix(),
		PartlyExpired: span.Start < oldest || c.HasExpired(step.Tier, span.Start),
	}
}

// StartOfStep returns the start of the step that holds an instant.
func (c Calendar) StartOfStep(step Step, instant int64) int64 { return c.step(step, instant).Start }

// step returns the step that holds an instant.
func (c Calendar) step(step Step, instant int64) Span {
	bucket := c.Buckets(instant)[step.Tier]
	if step.first == nil {
		return bucket.Span
	}
	first := step.first(bucket.Date)
	return Span{c.StartOf(first), c.StartOf(first.add(0, step.months, step.days))}
}

// usualStart is where a series begins if its window is not stated.
func (c Calendar) usualStart(step Step, now time.Time) time.Time {
	start := c.step(step, now.Unix()).Start
	for range step.usual - 1 {
		start = c.step(step, start-1).Start
	}
	return c.Time(max(start, c.Oldest(step.Tier, now).Start))
}

// Split cuts a cover where the steps begin.
func (c Calendar) Split(cover Cover, step Step) (parts []Cover) {
	for rest := cover.Buckets; len(rest) > 0; {
		end := c.step(step, rest[0].Start).End
		n := 1
		for n < len(rest) && rest[n].Start < end {
			n++
		}
		parts = append(parts, Cover{Span{rest[0].Start, rest[n-1].End}, rest[:n]})
		rest = rest[n:]
	}
	return parts
}

// exportHeadStart leaves out of the default window what would expire before it is read.
const exportHeadStart = time.Minute

// ExportSpan widens a window to the kept parts of the whole steps that have begun, and is empty if none has.
// Days through lastMarked count as begun, since marks for a date can be ahead. It may be 0.
// The zero window is all that is kept at that step.
func (c Calendar) ExportSpan(w Window, step Step, now time.Time, lastMarked Date) (Span, error) {
	if err := c.CheckStep(w, step, now); err != nil {
		return Span{}, err
	}
	isEndless := w == (Window{}) || w.isAll()
	if w == (Window{}) {
		w = Between(c.Time(c.Oldest(step.Tier, now.Add(exportHeadStart)).Start), time.Time{})
	}
	from, to, err := c.exact(w, now)
	if err != nil {
		return Span{}, err
	}
	oldest, err := c.oldestFor(step, from, now)
	if err != nil {
		return Span{}, err
	}
	begun := now.Unix()
	if step.Tier == Day && lastMarked > c.DateAt(now) {
		begun = c.StartOf(min(lastMarked, c.LastDay(now)))
	}
	start := c.step(step, from.Unix()).Start
	if start > begun {
		return Span{start, start}, nil
	}
	last := begun
	if !isEndless {
		last = min(last, to.Add(-time.Nanosecond).Unix())
	}
	return Span{max(start, oldest), c.step(step, last).End}, nil
}

// ExportSteps yields the steps of such a span, cut where a month begins: one
// row for a week that lies in two months would make one of those months wrong.
func (c Calendar) ExportSteps(span Span, step Step) iter.Seq[Cover] {
	return func(yield func(Cover) bool) {
		for at := span.Start; at < span.End; {
			buckets := c.Run(step.Tier, Span{at, c.step(step, at).End})
			for i := 1; i < len(buckets); i++ {
				if buckets[i].Date%100 == 1 { // the first of a month
					buckets = buckets[:i]
				}
			}
			cover := Cover{Span{at, buckets[len(buckets)-1].End}, buckets}
			if !yield(cover) {
				return
			}
			at = cover.End
		}
	}
}
