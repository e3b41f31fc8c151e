package aggregator

import (
	"cmp"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

// Window is the stretch of time that a query asks about. The zero Window is
// the query's default: the last five minutes, unless its method says otherwise.
//
// Each edge is rounded outward to the minute, or to the hour or day where
// minutes are no longer kept, so nobody inside is missed. Answers have a
// [Coverage] with the edges that were used. A window that starts before the
// oldest kept day fails with ErrTooOld. One with both a start and an end that would grow by over
// a quarter and over two minutes fails with ErrBadWindow, unless it has [Window.Widen].
//
// A mark for a date, as [Event.MarkOn] makes, counts only in a window that covers its whole day.
// So Period("today") has today's, and a window that ends now does not.
type Window struct{ window calendar.Window }

// Last is the window from d ago until now.
func Last(d time.Duration) Window { return Window{calendar.Last(d)} }

// Between is the window from from up to but not including to. A zero to is now.
func Between(from, to time.Time) Window { return Window{calendar.Between(from, to)} }

// Period is a calendar period in the namespace's zone: "today", "yesterday",
// a day ("2026-03-08"), an ISO week ("2026-W10"), a month ("2026-03"), a year
// ("2026"), or "all" that is kept. That ends with today, or with a later day that has marks for its date.
func Period(name string) Window { return Window{calendar.Period(name)} }

// Connected stands in place of a window for the users who have a connection or a session now.
// Count, CountEach, List, Check, IsActive, their Cached forms, Active, Watch and Live take it, and
// other queries fail with ErrBadWindow. An answer's From and To are both its AsOf.
func Connected() Window { return Window{calendar.Connected()} }

// Widen accepts an answer about a wider window, however much wider, where finer buckets have
// expired. Windows that run until now, [Event.LastSeen] and queries by step are always widened.
func (w Window) Widen() Window { return Window{w.window.Widen()} }

// AtLeast narrows the window to the users who were active in at least count of its
// days, weeks or months, as in Period("2026-W10").AtLeast(5, Day). One that the
// window only touches counts too, with the marks inside the window. The zero Step is Day.
//
// Only a [Term] of a segment and [Event.List] take such a window, and not one made
// from the zero Window. Other queries fail with ErrBadWindow.
func (w Window) AtLeast(count int, step Step) Window {
	return Window{w.window.WithMinSteps(calendar.MinSteps{Count: count, Step: string(cmp.Or(step, Day))})}
}

// ParseWindow reads a window from text, as the HTTP routes do: a duration such
// as "2h" or "7d" for last, or RFC 3339 times or dates for from and to, or a
// [Period]. Empty arguments are absent.
func ParseWindow(last, from, to, period string) (Window, error) {
	window, err := calendar.ParseWindow(last, from, to, period)
	return Window{window}, err
}

// Step is a unit of the calendar in the namespace's zone.
type Step string

// The steps. A day has 23 to 25 hours where clocks change, and a week is an ISO week.
const (
	Minute Step = "minute"
	Hour   Step = "hour"
	Day    Step = "day"
	Week   Step = "week"
	Month  Step = "month"
)

func (s Step) parse(finest calendar.Tier) (calendar.Step, error) {
	return calendar.ParseStep(string(cmp.Or(s, Day)), finest)
}
