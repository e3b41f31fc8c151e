package aggregator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestALossThatCannotBeMendedIsWarnedOf(t *testing.T) {
	redistest.Slow(t)
	for name, test := range map[string]struct {
		age, wait time.Duration
		warned    bool
	}{"a recent mark": {}, "a back-fill": {age: 10 * time.Minute, warned: true}, "an old mark": {wait: 6 * time.Minute, warned: true}} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Real(t)
			manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
			agg := start(t, s.Client(), clock)
			empty := backupOf(t, agg)
			look := func() { restore(t, agg, empty) } // which ends with a look at every lane
			must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
			must(t, s.Client().Save(ctx).Err())
			must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-test.age), IDs: []string{"2"}}))
			manual.Advance(time.Minute)
			look()
			manual.Advance(test.wait)
			look()
			s.Kill()
			s.Start()
			redistest.Eventually(t, time.Minute, func() error { return atLeast(agg.Stats().Repairs, 1) })
			must(t, agg.Flush(ctx))

			count := got(start(t, s.Client(), clock).Count(ctx, twoHours))(t)
			if warned := len(count.Warnings) == 1 && count.Warnings[0].Code == "data_lost"; warned != test.warned || (count.Users == 2) == warned {
				t.Errorf("count = %+v", count)
			}
			if since := got(agg.Lifecycle(ctx, twoHours, ""))(t).KnownSince; since.After(at(t, "2026-03-20T00:00:00Z")) != test.warned {
				t.Errorf("the lifecycle is known since %v", since)
			}
		})
	}
}

func TestMarksPushedOutOfTheReplayAreWarnedOfWhenLost(t *testing.T) {
	redistest.Slow(t)
	s := redistest.Real(t)
	agg, names := start(t, s.Client()), make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("%0256d", i)
	}
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: names}))
	must(t, s.Client().Save(ctx).Err())
	for event := range 240 { // just over 64 MiB
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: fmt.Sprint("e", event), IDs: names}))
	}
	s.Kill()
	s.Start()
	must(t, agg.Close(ctx))
	count := got(start(t, s.Client()).Count(ctx, twoHours))(t)
	if len(count.Warnings) != 1 || count.Warnings[0].Code != "data_lost" {
		t.Errorf("count = %+v", count)
	}
}

func TestASpoiltPackingIndexStopsNoMark(t *testing.T) {
	rdb := redistest.Real(t).Client()
	must(t, rdb.Set(ctx, "rollcall:{i0}:unpacked", "oops", 0).Err())
	must(t, start(t, rdb).MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	wantUsers(t, start(t, rdb), twoHours, "1")
}
