package aggregatortest_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/testkit"
)

func TestAConnectionIsMarkedThroughALongAdvance(t *testing.T) {
	t.Parallel()
	start := time.Date(2026, time.March, 1, 12, 0, 30, 0, time.UTC)
	keep := aggregator.Keep{Minutes: time.Hour, Hours: 48 * time.Hour}
	agg, clock := aggregatortest.NewAt(t, start, aggregator.WithKeep(keep))
	disconnect := agg.Connect(42)
	clock.Advance(6 * 24 * time.Hour)
	disconnect()

	spans := map[aggregator.Step]time.Duration{
		aggregator.Minute: 50 * time.Minute, aggregator.Hour: 40 * time.Hour, aggregator.Day: 6 * 24 * time.Hour,
	}
	for step, span := range spans {
		series := testkit.Get(agg.Series(t.Context(), aggregator.Last(span), step))(t)
		if len(series.Points) < 6 || len(series.Warnings) > 0 {
			t.Errorf("by %s there are %d points and the warnings %v", step, len(series.Points), series.Warnings)
		}
		for _, point := range series.Points {
			if point.Users != 1 {
				t.Errorf("the %s from %v has %d users, want 1", step, point.From, point.Users)
			}
		}
	}

	clock.Advance(10 * time.Minute)
	if count := testkit.Get(agg.Count(t.Context(), aggregator.Last(5*time.Minute)))(t); count.Users != 0 {
		t.Errorf("%d users are active after the connection has ended", count.Users)
	}
}

func TestGracesAndSessionsEndWithTheClock(t *testing.T) {
	t.Parallel()
	agg, clock := aggregatortest.New(t)
	here := agg.Live(aggregator.Connected())
	want := func(after time.Duration, users ...string) {
		t.Helper()
		clock.Advance(after)
		for _, id := range []string{"ann", "bob", "eve"} {
			inView := testkit.Get(here.Has(id))(t)
			if inView != slices.Contains(users, id) {
				t.Errorf("the view has %s: %v, want just %v", id, inView, users)
			}
		}
		if count := testkit.Get(agg.Count(t.Context(), aggregator.Connected()))(t); count.Users != len(users) {
			t.Errorf("%d are connected, want %v", count.Users, users)
		}
	}

	disconnect := agg.ConnectString("ann")
	agg.ConnectString("eve")
	signIn := aggregator.SessionUpdate{TTL: time.Hour, Join: []aggregator.SessionUsers{{IDs: []string{"bob"}}}}
	testkit.Get(agg.UpdateSession(t.Context(), "browser", signIn))(t)
	want(0, "ann", "bob", "eve")
	disconnect()
	want(4*time.Second, "ann", "bob", "eve")
	want(time.Second, "bob", "eve")
	want(time.Hour-6*time.Second, "bob", "eve")
	want(time.Second, "eve")
	want(48*time.Hour, "eve")
}
