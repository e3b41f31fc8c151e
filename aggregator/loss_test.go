package aggregator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestALossThatCannotBeMendedIsWarnedOf(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	for name, test := range map[string]struct {
		age, wait time.Duration
		warned    bool
	}{"a recent mark": {}, "a back-fill": {age: 10 * time.Minute, warned: true}, "an old mark": {wait: 6 * time.Minute, warned: true}} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Real(t)
			manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
			agg := rig.Start(t, s.Client(), clock)
			empty := backupOf(t, agg)
			look := func() { restore(t, agg, empty) } // which ends with a look at every lane
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
			testkit.Must(t, s.Client().Save(ctx).Err())
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-test.age), IDs: []string{"2"}}))
			manual.Advance(time.Minute)
			look()
			manual.Advance(test.wait)
			look()
			s.Kill()
			s.Start()
			redistest.Eventually(t, time.Minute, func() error { return atLeast(agg.Stats().Repairs, 1) })
			testkit.Must(t, agg.Flush(ctx))

			count := testkit.Get(rig.Start(t, s.Client(), clock).Count(ctx, twoHours))(t)
			if warned := len(count.Warnings) == 1 && count.Warnings[0].Code == "data_lost"; warned != test.warned || (count.Users == 2) == warned {
				t.Errorf("count = %+v", count)
			}
			if since := testkit.Get(agg.Lifecycle(ctx, twoHours, ""))(t).KnownSince; since.After(at(t, "2026-03-20T00:00:00Z")) != test.warned {
				t.Errorf("the lifecycle is known since %v", since)
			}
		})
	}
}

func TestMarksPushedOutOfTheReplayAreWarnedOfWhenLost(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	agg, names := rig.Start(t, s.Client()), make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("%0256d", i)
	}
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: names}))
	testkit.Must(t, s.Client().Save(ctx).Err())
	for event := range 240 { // just over 64 MiB
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: fmt.Sprint("e", event), IDs: names}))
	}
	s.Kill()
	s.Start()
	testkit.Must(t, agg.Close(ctx))
	count := testkit.Get(rig.Start(t, s.Client()).Count(ctx, twoHours))(t)
	if len(count.Warnings) != 1 || count.Warnings[0].Code != "data_lost" {
		t.Errorf("count = %+v", count)
	}
}

func TestASpoiltPackingIndexStopsNoMark(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.Breaks(redistest.KnownKeys, redistest.ListedForPacking)
	rdb := s.Client()
	testkit.Must(t, rdb.Set(ctx, "rollcall:{i0}:unpacked", "oops", 0).Err())
	testkit.Must(t, rig.Start(t, rdb).MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	rig.WantUsers(t, rig.Start(t, rdb), twoHours, "1")
}
