package aggregator_test

import (
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestUsageFollowsTheNamespace(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	clock, manual := clockAt(t, "2026-03-08T12:00:00Z")
	rdb := server.Client()
	var mayFold atomic.Bool
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "}:journal") && redistest.Touches(commands, "}:erasing") && !redistest.Touches(commands, "}:names") && !mayFold.Load() {
			return redistest.Cut(commands)
		}
		return send()
	})
	agg := rig.Start(t, rdb, manual, aggregator.WithMaxNames(77), aggregator.WithMaxEvents(5))
	want := aggregator.Usage{MaxNames: 77, MaxEvents: 5}
	check := func(when string, unfolded bool) {
		t.Helper()
		usage := testkit.Get(agg.Usage(ctx))(t)
		want.UnfoldedBytes = usage.UnfoldedBytes
		if usage != want || (usage.UnfoldedBytes > 0) != unfolded {
			t.Errorf("%s: usage = %+v, want %+v, with unfolded bytes: %v", when, usage, want, unfolded)
		}
	}
	check("at first", false)

	// A back-fill's records are new, however old its minute is.
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "a", At: clock.Now().Add(-day), IDs: []string{"1", "ann", "bob"}}, aggregator.Marks{Event: "b", IDs: []string{"ann"}}))
	want.Names, want.Events = 2, 2
	check("after a flush", true)

	clock.Advance(40 * time.Second)
	want.UnfoldedAge = 40 * time.Second
	check("while nobody folds", true)

	mayFold.Store(true)
	foldNow(t, server.Client(), clock.Now)
	testkit.Must(t, agg.Forget(ctx, "bob"))
	want.Names, want.Erases, want.UnfoldedAge = 1, 1, 0
	check("after a fold and an erase", false)
}

func TestDurationsAreCountedInTheirBuckets(t *testing.T) {
	t.Parallel()
	client := redistest.Real(t).Client()
	var slowed atomic.Bool // once, since a new server is sent each script twice
	redistest.Intercept(client).Set(func(commands []redis.Cmder, send func() error) error {
		if writesPages(commands) && !slowed.Swap(true) {
			time.Sleep(300 * time.Millisecond)
		}
		return send()
	})
	redistest.UnderFakeTime(t, client).Run(func(t *testing.T) {
		agg := rig.Start(t, client)
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
		rig.WantUsers(t, agg, twoHours, "1")
		stats := agg.Stats()
		flushes, queries := maps.Collect(stats.FlushDurations.AtMost()), maps.Collect(stats.QueryDurations.AtMost())
		if flushes[250*time.Millisecond] != 0 || flushes[500*time.Millisecond] != 1 || flushes[30*time.Second] != 1 || queries[time.Millisecond] != 2 || stats.Queries != 2 {
			t.Errorf("flushes %v, %d queries %v; want one flush of 300 ms and two queries at once", flushes, stats.Queries, queries)
		}
	})
}
