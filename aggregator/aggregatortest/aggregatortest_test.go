package aggregatortest_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
)

func TestAdvancingTheClockTakesUsersOfflineWithoutAWarning(t *testing.T) {
	agg, clock := aggregatortest.New(t)
	for round := 1; round <= 3; round++ {
		if err := agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: []string{"42"}}, aggregator.Marks{At: clock.Now().Add(-time.Hour), IDs: []string{"7"}}); err != nil {
			t.Fatal(err)
		}
		clock.Advance(48 * time.Hour)
		for window, want := range map[aggregator.Window]int{aggregator.Last(5 * time.Minute): 0, aggregator.Last(72 * time.Hour): 2} {
			if count, err := agg.Count(t.Context(), window); err != nil || count.Users != want || len(count.Warnings) > 0 {
				t.Errorf("round %d: count = %+v, %v; want %d", round, count, err, want)
			}
		}
	}
}

func TestABadgeFollowsTheClock(t *testing.T) {
	agg, clock := aggregatortest.NewAt(t, time.Date(2026, time.March, 20, 23, 58, 0, 0, time.UTC))
	badge := agg.Watch(aggregator.Period("today"), time.Hour)
	if err := agg.Mark(42); err != nil {
		t.Fatal(err)
	}
	for _, want := range []int{1, 0} {
		clock.Advance(time.Minute)
		if count, err := badge.Count(); err != nil || count.Users != want {
			t.Errorf("at %v: %d users, %v; want %d", clock.Now(), count.Users, err, want)
		}
	}
}
