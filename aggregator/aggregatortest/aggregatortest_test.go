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

func TestMarksExpireRatherThanFailWhenTheClockPassesWhatIsKept(t *testing.T) {
	agg, clock := aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour))
	if err := agg.Mark(42); err != nil {
		t.Fatal(err)
	}
	clock.Advance(1000 * 24 * time.Hour)
	if err := agg.Close(t.Context()); err != nil || agg.Stats().DeliveredMarks != 1 || agg.Stats().Repairs != 0 {
		t.Errorf("error %v and stats %+v, want one mark delivered and no repair", err, agg.Stats())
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
