package aggregator_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
)

// stepBefore returns the start of the step that is so many before another's.
func (a asking) stepBefore(start time.Time, steps int) time.Time {
	switch a.q.step {
	case aggregator.Week:
		return start.AddDate(0, 0, -7*steps)
	case aggregator.Month:
		return start.AddDate(0, -steps, 0)
	}
	return start.AddDate(0, 0, -steps)
}

// atLeast returns the users of so many steps of a span, which need not be whole.
func (a asking) atLeast(count int, event string, from, to time.Time) expected {
	// enough has, at k, the users of more than k steps so far.
	enough, step := make([]expected, count), testkit.Get(calendar.ParseStep(string(a.q.step), calendar.Day))(a.t)
	for _, part := range a.calendar.Split(a.calendar.Cover(calendar.Span{Start: from.Unix(), End: to.Unix()}, a.ns.Clock.Now()), step) {
		users := a.users(event, time.Unix(part.Start, 0), time.Unix(part.End, 0))
		for k := count - 1; k > 0; k-- {
			enough[k] = enough[k].or(enough[k-1].and(users))
		}
		enough[0] = enough[0].or(users)
	}
	return enough[count-1]
}

func (a asking) often() {
	window := a.q.window().AtLeast(a.q.steps, a.q.step)
	covered := testkit.Get(a.handle.Count(ctx, a.q.window()))(a.t).Coverage
	a.wantPages(a.atLeast(a.q.steps, a.q.event, covered.From, a.q.endOf(covered)), func(p *member, paging aggregator.Paging) (aggregator.Listing, error) {
		return a.q.on(a.t, p.Process, a.q.event).List(ctx, window, paging)
	})
}

func (a asking) frequency() {
	frequency := testkit.Get(a.handle.Frequency(ctx, a.q.window(), a.q.step))(a.t)
	a.wantCoverage(frequency.Coverage)
	enough := 0
	for k, users := range slices.Backward(frequency.Users) {
		enough += users
		if k < 3 {
			a.wantSize(fmt.Sprint("the users of more steps than ", k), enough, a.atLeast(k+1, a.q.event, frequency.From, frequency.To))
		}
	}
}

func (a asking) rolling() {
	series := testkit.Get(a.handle.RollingSeries(ctx, a.q.window(), a.q.step, a.q.steps))(a.t)
	a.wantCoverage(series.Coverage)
	for _, point := range series.Points {
		a.wantSize(fmt.Sprint("the point at ", point.From), point.Users, a.users(a.q.event, a.stepBefore(point.From, a.q.steps-1), point.To))
	}
}

func (a asking) lifecycle() {
	lifecycle := testkit.Get(a.handle.Lifecycle(ctx, a.q.window(), a.q.step))(a.t)
	a.wantCoverage(lifecycle.Coverage)
	for _, point := range lifecycle.Points {
		users, earlier := a.users(a.q.event, point.From, point.To), a.users(a.q.event, time.Time{}, point.From)
		previous := a.users(a.q.event, a.stepBefore(point.From, 1), point.From)
		a.wantSize(fmt.Sprint("new at ", point.From), point.New, users.andNot(earlier))
		a.wantSize(fmt.Sprint("returning at ", point.From), point.Returning, users.and(previous))
		a.wantSize(fmt.Sprint("resurrected at ", point.From), point.Resurrected, users.and(earlier).andNot(previous))
		a.wantSize(fmt.Sprint("dormant at ", point.From), point.Dormant, previous.andNot(users))
	}
}

func (a asking) activity() {
	id := a.q.ids[0]
	activity := testkit.Get(a.handle.Activity(ctx, a.q.window(), a.q.step, id))(a.t)
	for _, point := range testkit.Get(a.handle.Series(ctx, a.q.window(), a.q.step))(a.t).Points {
		isListed := slices.ContainsFunc(activity.Active, point.From.Equal)
		if sure, allowed := a.users(a.q.event, point.From, point.To)[id]; isListed != sure && isListed != allowed {
			a.fail("%q is listed at %v: %t", id, point.From, isListed)
		}
	}
}
