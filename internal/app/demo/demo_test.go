package demo

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestHistoryLooksLikeAGrowingApp(t *testing.T) {
	redistest.Slow(t)
	agg, clock := aggregatortest.New(t, aggregator.WithZone(testkit.Get(time.LoadLocation("Asia/Kathmandu"))(t)))
	ctx := t.Context()
	testkit.Get(Seed(ctx, agg, clock.Now()))(t)

	if events := testkit.Get(agg.Events(ctx))(t); !slices.Equal(events, slices.Sorted(slices.Values(append([]string{"active", "lesson.completed", "purchase", "staff", "plan:free", "plan:pro", "plan:team"}, courses...)))) {
		t.Errorf("events = %q, want the default one, the goals, the groups and the courses", events)
	}
	if p := testkit.Get(agg.Lifecycle(ctx, aggregator.Period("yesterday"), aggregator.Day))(t).Points[0]; min(p.New, p.Returning, p.Resurrected, p.Dormant) < 100 {
		t.Errorf("yesterday = %+v, want users of every kind", p)
	}
	weeks := testkit.Get(agg.Series(ctx, aggregator.Last(7*7*24*time.Hour), aggregator.Week))(t).Points
	for i := 1; i < len(weeks)-1; i++ {
		if weeks[i].Users <= weeks[i-1].Users {
			t.Errorf("the week of %v has %d users after %d, want growth", weeks[i].From, weeks[i].Users, weeks[i-1].Users)
		}
	}
	hours := testkit.Get(agg.Series(ctx, aggregator.Period("yesterday"), aggregator.Hour))(t).Points
	if night, evening := hours[3].Users, hours[20].Users; night == 0 || evening < 3*night {
		t.Errorf("%d users at night and %d in the evening, want a daily rhythm", night, evening)
	}
	for _, minute := range testkit.Get(agg.Series(ctx, aggregator.Window{}, aggregator.Minute))(t).Points {
		if minute.Users == 0 && !minute.Partial {
			t.Errorf("nobody at %v", minute.From)
		}
	}
	curve := testkit.Get(agg.Retention(ctx, aggregator.Window{}, aggregator.RetentionOptions{OnlyNew: true}))(t).Curve()
	if day1, day7, day21 := curve[1], curve[7], curve[21]; day1 > 0.6 || day7 >= day1 || day21 >= day7 || day21 < 0.05 {
		t.Errorf("retention on days 1, 7 and 21 = %.2f, %.2f, %.2f, want a fall to a loyal few", day1, day7, day21)
	}
}

func TestLiveTrafficGoesOnPastMidnight(t *testing.T) {
	redistest.Slow(t)
	agg, clock := aggregatortest.New(t, aggregator.WithKeep(aggregator.Keep{Days: time.Hour}))
	clock.Advance(startOfDay(clock.Now().UTC()).AddDate(0, 0, 2).Add(-5 * time.Minute).Sub(clock.Now()))
	simulation := testkit.Get(Seed(t.Context(), agg, clock.Now()))(t)

	// No visit from before midnight lasts this long.
	for range (maxVisit + 20*time.Minute) / time.Minute {
		clock.Advance(time.Minute)
		now := clock.Now().UTC()
		if err := agg.MarkBatch(simulation.advance(now, now)...); err != nil {
			t.Fatal(err)
		}
		simulation.connect(now)
	}
	clock.Advance(10 * time.Second) // past the grace of those who have left
	visiting := map[int]bool{}
	for _, visit := range simulation.pending {
		if visit.start.Before(simulation.marked) && simulation.marked.Before(visit.end) {
			visiting[visit.user] = true
		}
	}
	inCourses := testkit.Get(agg.Matching("course:*"))(t)
	if connected := testkit.Get(inCourses.Count(t.Context(), aggregator.Connected()))(t).Users; connected != len(visiting) || connected == 0 {
		t.Errorf("%d users are connected, want the %d who are in a visit", connected, len(visiting))
	}
	if online := testkit.Get(agg.Count(t.Context(), aggregator.Last(5*time.Minute)))(t).Users; online < 10 {
		t.Errorf("%d users online, want the new day's visits", online)
	}
}
