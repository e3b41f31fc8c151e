package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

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

// newEdgeCheck must come before the query: after a slow one, the time would be
// too late to say where --last began.
func (c client) newEdgeCheck(ctx context.Context, term console, windows ...scope) edgeCheck {
	if !slices.ContainsFunc(windows, scope.hasEdges) {
		return edgeCheck{term: term}
	}
	namespace, now, err := c.namespace(ctx)
	return edgeCheck{term, namespace.Calendar, now, err}
}

// answer reports on a reply. The step is "" unless the command counts in steps.
func (e edgeCheck) answer(window scope, reply api.Coverage, step string) {
	from, fromErr := time.Parse(time.RFC3339, reply.From)
	to, toErr := time.Parse(time.RFC3339, reply.To)
	if fromErr == nil && toErr == nil {
		e.span(window, calendar.Span{Start: from.Unix(), End: to.Unix()}, step)
	}
}

func (e edgeCheck) span(window scope, covered calendar.Span, step string) {
	rounded, known := e.round(window)
	if !known {
		return
	}
	switch move := e.move(window, rounded, covered); {
	case move == "":
	case step != "":
		// Only a note, since whole steps are what the command is for.
		e.term.report(fmt.Sprintf("note: the answer %s, because it has only whole %ss that have begun", move, step))
	case covered == rounded:
		e.term.report("warning: the answer " + move + becauseExpired)
	default: // pinned by a cursor, or as old as --max-age allows
		e.term.report("warning: the answer " + move)
	}
}

const becauseExpired = ", because finer buckets there have expired"

// terms rounds each window as the server does, since a segment's reply states only the outermost edges.
func (e edgeCheck) terms(windows []scope) {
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
func (e edgeCheck) round(window scope) (span calendar.Span, known bool) {
	if !window.hasEdges() {
		return span, false
	}
	if e.err != nil {
		e.term.reportOnce("warning: cannot tell whether the window's edges moved: " + e.err.Error())
		return span, false
	}
	parsed, err := calendar.ParseWindow(window.Last, window.From, window.To, window.Period)
	if err != nil {
		return span, false
	}
	cover, err := e.calendar.Resolve(parsed.Widen(), e.now) // the server has already allowed it
	return cover.Span, err == nil
}

// move describes how covered differs from the window, or is "" if it hardly does.
func (e edgeCheck) move(window scope, rounded, covered calendar.Span) string {
	// Dates and periods are whole days, which rounding leaves alone.
	from, to := instantOr(window.From, e.calendar.Time(rounded.Start)), instantOr(window.To, e.calendar.Time(rounded.End))
	if last, err := calendar.ParseDuration(window.Last); err == nil {
		from = e.now.Add(-last)
	}
	start, end := e.calendar.Time(covered.Start), e.calendar.Time(covered.End)
	endMoved := end.Sub(to).Abs()
	if window.To == "" && to.After(e.now) && !from.After(e.now) {
		// The window runs until now, and an end in the future adds nobody.
		to, endMoved = e.now, e.now.Sub(end)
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
