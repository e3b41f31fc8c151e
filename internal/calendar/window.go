package calendar

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// Window is a stretch of time as a query states it, before the zone and the
// present are known. It is comparable; the zero value is the query's default.
type Window struct {
	kind     windowKind
	last     time.Duration
	from, to edge
	period   string
	minSteps MinSteps
	widen    bool
}

type windowKind uint8

const (
	lastKind windowKind = iota + 1
	betweenKind
	periodKind
	connectedKind
)

// edge is an instant, or a date whose first instant depends on the zone.
type edge struct {
	set     bool
	instant time.Time
	date    Date
}

// Last is the window from d ago until now.
func Last(d time.Duration) Window { return Window{kind: lastKind, last: d} }

// Length returns how far a window made by Last reaches back, and 0 for any other.
func (w Window) Length() time.Duration { return w.last }

// Between is the window from from up to to. A zero to means now.
func Between(from, to time.Time) Window {
	return Window{
		kind: betweenKind,
		from: edge{set: true, instant: from.UTC()},
		to:   edge{set: !to.IsZero(), instant: to.UTC()},
	}
}

// Widen lets Resolve round the window outward however much that adds. A window
// without an end is always rounded so and stays as it is, which keeps the zero Window zero.
func (w Window) Widen() Window {
	w.widen = w.to.set
	return w
}

// Period is a named day, ISO week, month or year, or "all".
func Period(name string) Window { return Window{kind: periodKind, period: name} }

func (w Window) isAll() bool { return w.period == "all" }

// Connected stands for the users who are connected now. It has no buckets, so a Calendar refuses it.
func Connected() Window { return Window{kind: connectedKind} }

// IsConnected reports whether the window is Connected, and has no minimum of steps.
func (w Window) IsConnected() bool { return w == Connected() }

// ParseWindow reads the window parameters of a query. Empty ones are absent.
func ParseWindow(last, from, to, period string) (Window, error) {
	between := from != "" || to != ""
	switch {
	case last != "" && (between || period != ""), between && period != "":
		return Window{}, fault.New(fault.ErrBadWindow,
			"the window is stated twice: give only one of last, from and to, or period")
	case last != "":
		d, err := ParseDuration(last)
		if err != nil {
			return Window{}, fault.New(fault.ErrBadWindow, "last: %w", err)
		}
		return Last(d), checkLast(d)
	case period != "":
		_, _, err := periodDates(period, 20000101)
		return Period(period), err
	case !between:
		return Window{}, nil
	case from == "":
		return Window{}, fault.New(fault.ErrBadWindow, "to=%.40q has no start: add from", to)
	}
	window := Window{kind: betweenKind}
	var err error
	window.from, err = parseEdge("from", from)
	if err == nil && to != "" {
		window.to, err = parseEdge("to", to)
	}
	return window, err
}

func checkLast(d time.Duration) error {
	if d <= 0 {
		return fault.New(fault.ErrBadWindow, "last is %s: use a positive duration such as 5m", FormatDuration(d))
	}
	return nil
}

func parseEdge(name, text string) (edge, error) {
	if t, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
		return edge{set: true, instant: t.UTC()}, nil
	}
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return edge{set: true, date: DateOf(t)}, nil
	}
	return edge{}, fault.New(fault.ErrBadWindow,
		"%s=%.40q is not a time: write 2026-01-02 or 2026-01-02T03:04:05Z (in a URL, + is %%2B)", name, text)
}

var isoWeek = regexp.MustCompile(`^(\d{4})-W(\d{2})$`)

// periodDates returns a period's first day and the day after its last. For
// "all", whose start depends on the retention, it returns today.
func periodDates(name string, today Date) (first, after Date, err error) {
	switch name {
	case "today", "all":
		return today, today.add(0, 0, 1), nil
	case "yesterday":
		return today.add(0, 0, -1), today, nil
	}
	if t, err := time.Parse(time.DateOnly, name); err == nil {
		return DateOf(t), DateOf(t).add(0, 0, 1), nil
	}
	if t, err := time.Parse("2006-01", name); err == nil {
		return DateOf(t), DateOf(t).add(0, 1, 0), nil
	}
	if t, err := time.Parse("2006", name); err == nil {
		return DateOf(t), DateOf(t).add(1, 0, 0), nil
	}
	if match := isoWeek.FindStringSubmatch(name); match != nil {
		year, _ := strconv.Atoi(match[1])
		week, _ := strconv.Atoi(match[2])
		monday := Date(year*10000+104).monday().add(0, 0, 7*(week-1)) // 4 January is always in week 1
		if gotYear, gotWeek := monday.civil().ISOWeek(); gotYear == year && gotWeek == week {
			return monday, monday.add(0, 0, 7), nil
		}
	}
	return 0, 0, fault.New(fault.ErrBadWindow,
		"period %.40q does not exist: use today, yesterday, all, "+
			"or a day, ISO week, month or year such as 2026-03-08, 2026-W10, 2026-03 or 2026", name)
}

// exact returns the window's edges before any rounding. It refuses a start that is no longer kept.
func (c Calendar) exact(w Window, now time.Time) (from, to time.Time, err error) {
	from, to, err = c.edges(w, now)
	if err != nil {
		return from, to, err
	}
	return from, to, c.CheckKept(from, now)
}

// edges is exact without regard to what is kept.
func (c Calendar) edges(w Window, now time.Time) (from, to time.Time, err error) {
	// An open end includes the present instant, even on the stroke of a minute.
	to = now.Add(time.Nanosecond)
	switch w.kind {
	case connectedKind:
		return from, to, fault.New(fault.ErrBadWindow,
			"connections have no history, so queries by step, last seen, segments and AtLeast "+
				"do not take Connected: use a window of time, such as Last(5*time.Minute)")
	case lastKind:
		from = now.Add(-w.last)
		err = checkLast(w.last)
	case betweenKind:
		from = c.instantOf(w.from)
		if w.to.set {
			to = c.instantOf(w.to)
		}
	case periodKind:
		var first, after Date
		first, after, err = periodDates(w.period, c.day(MinuteOf(now)).Date)
		if w.isAll() {
			first = c.Oldest(Day, now).Date
		}
		from, to = c.Time(c.StartOf(first)), c.Time(c.StartOf(after))
	}
	switch {
	case w.minSteps != MinSteps{}:
		return from, to, fault.New(fault.ErrBadWindow,
			"only a segment or a list takes a window with AtLeast: use one of those, which also count their users")
	case err != nil:
		return from, to, err
	case !from.Before(to):
		return from, to, fault.New(fault.ErrBadWindow,
			"the window from %s to %s is empty: from must come before to, which is exclusive and defaults to now",
			from.In(c.Zone).Format(time.RFC3339), to.In(c.Zone).Format(time.RFC3339))
	case to.Year() > maxYear:
		return from, to, fault.New(fault.ErrBadWindow,
			"the window ends in the year %d: end it by the year %d", to.Year(), maxYear)
	}
	return from, to, nil
}

// maxYear leaves room to round an edge up and still write it in RFC 3339.
const maxYear = 9998

func (c Calendar) instantOf(e edge) time.Time {
	if e.date != 0 {
		return c.Time(c.StartOf(e.date))
	}
	return e.instant
}

// MinSteps asks for the users who were active in at least Count days, weeks or months of a window.
// The zero value asks for all.
type MinSteps struct {
	Count int    `json:"n"`
	Step  string `json:"u"`
}

// WithMinSteps returns a window that only a caller of CutMinSteps can use. All others refuse it.
func (w Window) WithMinSteps(minSteps MinSteps) Window {
	w.minSteps = minSteps
	return w
}

// CutMinSteps returns the window without its minimum of steps, and that minimum.
func (w Window) CutMinSteps() (Window, MinSteps) { return w.WithMinSteps(MinSteps{}), w.minSteps }

// Check returns the step that is counted, or says why the minimum is not valid. The zero value is not.
func (q MinSteps) Check() (Step, error) {
	step, err := ParseStep(q.Step, Day)
	if err == nil && q.Count < 1 {
		err = fault.New(fault.ErrBadRequest, "the least number of %ss is %d: use at least 1", q.Step, q.Count)
	}
	return step, err
}
