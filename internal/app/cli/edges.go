package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

// edgeTolerance ignores the rounding to minutes, which every answer has.
const edgeTolerance = time.Minute

// edgeCheck tells the user when an answer covers other edges than were asked for.
type edgeCheck struct {
	term     console
	calendar calendar.Calendar
	now      time.Time // by the server's clock, since ours may be wrong
	err      error     // why calendar and now are unknown
}

// newEdgeCheck asks the server for its calendar and its time.
// It must come before the query: after a slow one, the time would be too late to say where --last began.
func (c client) newEdgeCheck(ctx context.Context, term console, windows ...api.Params) edgeCheck {
	if !slices.ContainsFunc(windows, hasEdges) {
		return edgeCheck{term: term}
	}
	namespace, now, err := c.namespace(ctx)
	return edgeCheck{term: term, calendar: namespace.Calendar, now: now, err: err}
}

// hasEdges reports whether the user said where the window lies.
func hasEdges(window api.Params) bool {
	period := window.Get("period")
	return window.Get("last") != "" || window.Get("from") != "" || (period != "" && period != "all")
}

func windowOf(params api.Params) (calendar.Window, error) {
	return calendar.ParseWindow(params.Get("last"), params.Get("from"), params.Get("to"), params.Get("period"))
}

// answer reports on a reply that states what it covers.
func (e edgeCheck) answer(window api.Params, reply aggregator.Coverage) {
	if !reply.From.IsZero() && !reply.To.IsZero() {
		e.span(window, calendar.Span{Start: reply.From.Unix(), End: reply.To.Unix()})
	}
}

// span reports how the time that an answer covers differs from its window.
func (e edgeCheck) span(window api.Params, covered calendar.Span) {
	if zone, err := window.Zone(); err == nil { // the dates are then those of the user's zone
		e.calendar.Zone = zone
	}
	rounded, known := e.round(window)
	if !known {
		return
	}
	move := e.move(window, rounded, covered)
	step := window.Get("step")
	switch {
	case move == "":
	case step != "":
		// This is only a note, since whole steps are what the command is for.
		e.term.report(fmt.Sprintf("note: the answer %s, because it has only whole %ss that have begun", move, step))
	case covered == rounded:
		e.term.report("warning: the answer " + move + becauseExpired)
	default: // pinned by a cursor, or as old as --max-age allows
		e.term.report("warning: the answer " + move)
	}
}

const becauseExpired = ", because finer buckets there have expired"

// terms rounds each window as the server does, since a segment's reply states only the outermost edges.
func (e edgeCheck) terms(windows []api.Params) {
	var moves []string
	for _, window := range windows {
		if rounded, known := e.round(window); known {
			if move := e.move(window, rounded, rounded); move != "" && !slices.Contains(moves, move) {
				moves = append(moves, move)
			}
		}
	}
	if len(moves) > 0 {
		e.term.report("warning: a term " + strings.Join(moves, ", and another ") + becauseExpired)
	}
}

// round widens a window to the buckets that are kept, if it has edges and they can be known.
func (e edgeCheck) round(window api.Params) (span calendar.Span, known bool) {
	if !hasEdges(window) {
		return span, false
	}
	if e.err != nil {
		e.term.reportOnce("warning: cannot tell whether the window's edges moved: " + e.err.Error())
		return span, false
	}
	parsed, err := windowOf(window)
	if err != nil {
		return span, false
	}
	cover, err := e.calendar.Resolve(parsed.Widen(), e.now) // the server has already allowed it
	return cover.Span, err == nil
}

// move describes how covered differs from the window, or is "" if it hardly does.
func (e edgeCheck) move(window api.Params, rounded, covered calendar.Span) string {
	// Dates and periods are whole days, which rounding leaves alone.
	from := instantOr(window.Get("from"), e.calendar.Time(rounded.Start))
	to := instantOr(window.Get("to"), e.calendar.Time(rounded.End))
	if last, err := calendar.ParseDuration(window.Get("last")); err == nil {
		from = e.now.Add(-last)
	}
	start, end := e.calendar.Time(covered.Start), e.calendar.Time(covered.End)
	endMoved := end.Sub(to).Abs()
	if window.Get("to") == "" && to.After(e.now) && !from.After(e.now) {
		// The window runs until now, and an end in the future adds nobody.
		to = e.now
		endMoved = e.now.Sub(end)
	}
	if max(start.Sub(from).Abs(), endMoved) <= edgeTolerance {
		return ""
	}
	return fmt.Sprintf("covers %s to %s instead of %s to %s", e.format(start), e.format(end), e.format(from), e.format(to))
}

func (e edgeCheck) format(t time.Time) string { return t.In(e.calendar.Zone).Format(time.RFC3339) }

func instantOr(text string, fallback time.Time) time.Time {
	if instant, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
		return instant
	}
	return fallback
}
