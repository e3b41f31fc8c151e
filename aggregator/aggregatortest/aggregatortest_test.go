package aggregatortest_test

import (
	"fmt"
	"iter"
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

func TestALiveViewAndItsChangesFollowTheClock(t *testing.T) {
	agg, clock := aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour))
	courses, _ := agg.Matching("course:*")
	online := courses.Live(aggregator.Last(5 * time.Minute))
	<-online.Ready()
	next, stop := iter.Pull2(online.Changes(t.Context()))
	defer stop()
	expect := func(after time.Duration, want string) {
		t.Helper()
		clock.Advance(after)
		if change, err, _ := next(); err != nil || fmt.Sprint(change.Joined, change.Left) != want || !change.AsOf.Equal(clock.Now()) {
			t.Fatalf("at %v: change = %+v, %v; want joined and left %s", clock.Now(), change, err, want)
		}
	}
	mark := func(event, id string) {
		t.Helper()
		if err := agg.MarkBatch(aggregator.Marks{Event: event, IDs: []string{id}}); err != nil {
			t.Fatal(err)
		}
	}
	expect(0, "[] []")
	mark("course:1", "42")
	expect(3*time.Minute, "[42] []")
	mark("course:2", "ann")
	expect(4*time.Minute, "[ann] [42]")
	if err := agg.Forget(t.Context(), "ann"); err != nil {
		t.Fatal(err)
	}
	expect(0, "[] [ann]")
}

func TestAnswersWithAMaximumAgeGrowOldByTheClock(t *testing.T) {
	agg, clock := aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour))
	if err := agg.Mark(42); err != nil {
		t.Fatal(err)
	}
	window := aggregator.Last(5 * time.Minute)
	for _, want := range []int{1, 0} {
		counts, countErr := agg.CountEachCached(t.Context(), window, time.Minute, "*")
		presence, checkErr := agg.CheckCached(t.Context(), window, []string{"42"}, time.Minute)
		if countErr != nil || checkErr != nil || counts.Users["active"] != want || presence.Active["42"] != (want == 1) {
			t.Errorf("counts = %+v, %v and presence = %+v, %v; want %d users", counts, countErr, presence, checkErr, want)
		}
		clock.Advance(10 * time.Minute)
	}
}
