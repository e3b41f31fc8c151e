package aggregator_test

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var awkwardIDs = []string{
	"0", "268435455", "268435456", "4294967296", "9007199254740993", "18446744073709551615", "-100123",
	"007", "Ann", "ann", "a/b c", "{x}", "用户",
}

func TestThirteenAwkwardIDsAreThirteenUsers(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := start(t, s.Client())
		var before int64
		if s.Mini == nil {
			before = s.UsedMemory()
		}
		markAll(t, agg, awkwardIDs...)
		must(t, agg.Mark(1<<53+1))
		must(t, agg.Mark(-100123))
		wantUsers(t, agg, twoHours, awkwardIDs...)
		must(t, agg.Flush(ctx))
		if s.Mini == nil {
			grown := s.UsedMemory() - before
			if t.Logf("Redis grew by %d bytes", grown); grown > 1_000_000 {
				t.Error("want under 1 MB")
			}
		}
		other := start(t, s.Client())
		wantUsers(t, other, twoHours, awkwardIDs...)
		strangers := []string{"7", "ANN", "9007199254740992", "-0", "a/b"}
		for id, active := range got(other.Check(ctx, twoHours, slices.Concat(awkwardIDs, strangers)))(t).Active {
			if active == slices.Contains(strangers, id) {
				t.Errorf("%q: active = %v", id, active)
			}
		}
	})
}

func TestAHugeIDCostsKilobytesBesideASmallOne(t *testing.T) {
	s := redistest.Real(t)
	rdb := s.Client()
	agg := start(t, rdb)
	must(t, agg.Mark(4_000_000_000))
	must(t, agg.Flush(ctx))
	wantUsers(t, agg, twoHours, "4000000000")
	var bytes int64
	for _, key := range redisKeys(t, rdb, "*") {
		bytes += rdb.MemoryUsage(ctx, key).Val()
	}
	if bytes == 0 || bytes > 10_000 {
		t.Errorf("the keys take %d bytes", bytes)
	}
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"7", "20000000000000001"}}))
	wantUsers(t, start(t, s.Client()), twoHours, "7", "20000000000000001", "4000000000")
}

func TestAskingAboutStrangersCreatesNothing(t *testing.T) {
	rdb := redistest.Real(t).Client()
	agg := start(t, rdb, aggregator.WithMaxEvents(1))
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"aB3", "Ab3"}}))
	before := redisKeys(t, rdb, "*")
	for i := range 20 {
		count := got(got(agg.Event(fmt.Sprint("typo", i)))(t).Count(ctx, twoHours))(t)
		if count.Users != 0 || len(count.Warnings) != 1 || count.Warnings[0].Code != "unknown_event" {
			t.Errorf("an unknown event gave %+v", count)
		}
		if got(agg.IsActive(ctx, twoHours, "ab3"+strings.Repeat(" ", i)))(t) {
			t.Error("a stranger is active")
		}
	}
	if after := redisKeys(t, rdb, "*"); !slices.Equal(before, after) {
		t.Errorf("keys went from %v to %v", before, after)
	}
	must(t, got(agg.Event("real"))(t).Mark(1))
	wantUsers(t, agg, twoHours, "aB3", "Ab3")
}

func TestEventsAreIndependent(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := start(t, s.Client())
		a, ab := got(agg.Event("a"))(t), got(agg.Event("a:b"))(t)
		_, err := agg.Event("a{b}")
		wantError(t, err, aggregator.ErrBadRequest, "a{b}")
		must(t, a.Mark(1))
		must(t, agg.Flush(ctx))
		must(t, ab.Mark(2))
		if events := got(agg.Events(ctx))(t); !slices.Equal(events, []string{"a", "a:b", "active"}) {
			t.Errorf("events = %v", events)
		}
		must(t, agg.Flush(ctx))
		wantUsers(t, a, twoHours, "1")
		wantUsers(t, ab, twoHours, "2")
		wantUsers(t, agg, twoHours)
	})
}

func TestAFullDictionaryRefusesNewNamesAndCountsKnownOnes(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
		a, b := start(t, s.Client(), clock, aggregator.WithMaxNames(3)), start(t, s.Client(), clock, aggregator.WithMaxNames(3))
		must(t, a.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"ann", "bob", "cy"}}))
		manual.Advance(time.Hour)
		wantError(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"dee"}}), aggregator.ErrLimitExceeded, "dee", "--max-names")
		markAll(t, b, "eve")
		must(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"bob", "7"}})) // not blamed for eve
		wantUsers(t, b, aggregator.Last(time.Minute), "bob", "7")
		if stats := b.Stats(); stats.Refused.LimitExceeded != 2 || stats.PendingMarks != 0 {
			t.Errorf("stats = %+v", stats)
		}
		must(t, a.Forget(ctx, "ann"))
		must(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"dee"}}))
	})
}

func TestEventsPastTheLimitAreRefused(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		a, b := start(t, s.Client(), aggregator.WithMaxEvents(2)), start(t, s.Client(), aggregator.WithMaxEvents(2))
		marks := func(event string) aggregator.Marks { return aggregator.Marks{Event: event, IDs: []string{"1"}} }
		wantError(t, a.MarkBatch(marks("x"), marks("y"), marks("z")), aggregator.ErrLimitExceeded, "--max-events")
		must(t, b.MarkBatch(marks("z")))
		must(t, a.MarkBatchSync(ctx, marks("x"), marks("y"), marks("")))
		wantError(t, b.Flush(ctx), aggregator.ErrLimitExceeded, `"z"`)
		redistest.Eventually(t, time.Minute, func() error {
			if b.MarkBatch(marks("z")) == nil {
				return fmt.Errorf("%q is still accepted", "z")
			}
			return nil
		})
		must(t, b.MarkBatchSync(ctx, marks("x")))
	})
}

func TestAHandleOutlivesItsEventsIdleness(t *testing.T) {
	manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
	rdb, _ := cutOff(redistest.Mini(t))
	agg := start(t, rdb, clock, aggregator.WithMaxEvents(1))
	old, next := got(agg.Event("old"))(t), got(agg.Event("next"))(t)
	for _, event := range []*aggregator.Event{old, next, old} {
		must(t, event.Mark(1))
		must(t, event.MarkString("ann"))
		wantError(t, got(agg.Event("other"))(t).Mark(1), aggregator.ErrLimitExceeded)
		wantError(t, agg.Flush(ctx), aggregator.ErrUnavailable)
		manual.Advance(2 * time.Hour)
	}
	if pending := agg.Stats().PendingMarks; pending != 6 {
		t.Errorf("%d marks are pending, want 6", pending)
	}
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestThousandsOfSmallEventsAreCheap(t *testing.T) {
	redistest.Slow(t)
	const events, users = 5000, 20
	for _, test := range []struct {
		name             string
		spread, perFlush int
	}{{"one flush", 3_000_000, users}, {"one mark per event per flush", 3_000_000, 1}, {"IDs under 60,000", 60_000, users}} {
		t.Run(test.name, func(t *testing.T) {
			s := redistest.Real(t)
			manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
			heapBefore, redisBefore := heapInUse(), s.UsedMemory()
			agg, random := start(t, s.Client(), clock), rand.New(rand.NewPCG(5, 6))
			handles, sampled := make([]*aggregator.Event, events), map[string]bool{}
			for i := range handles {
				handles[i] = got(agg.Event(fmt.Sprint("course:", i)))(t)
			}
			for round := 1; round <= users; round++ {
				for i, handle := range handles {
					id := strconv.Itoa(random.IntN(test.spread))
					if must(t, handle.MarkString(id)); i == events-1 {
						sampled[id] = true
					}
				}
				if round%test.perFlush == 0 {
					must(t, agg.Flush(ctx))
					manual.Advance(10 * time.Second)
				}
			}
			foldNow(t, s.Client(), manual.Now)
			heap, stored := heapInUse()-heapBefore, s.UsedMemory()-redisBefore
			if t.Logf("%.1f MB of Redis, %.1f MB of heap", float64(stored)/1e6, float64(heap)/1e6); stored > 50e6 || heap > 100e6 {
				t.Error("want under 50 MB of Redis and 100 MB of heap")
			}
			wantUsers(t, handles[events-1], twoHours, keysOf(sampled)...)
		})
	}
}

type logRow struct {
	id string
	at time.Time
}

func sharedLog(t *testing.T, name string) []logRow {
	t.Helper()
	file := got(os.Open(redistest.SharedData(t, name)))(t)
	defer file.Close()
	var rows []logRow
	for _, record := range got(csv.NewReader(file).ReadAll())(t)[1:] {
		rows = append(rows, logRow{record[0], time.Unix(got(strconv.ParseInt(record[1], 10, 64))(t), 0)})
	}
	return rows
}

func markRows(t *testing.T, agg *aggregator.Aggregator, rows []logRow) {
	t.Helper()
	for _, row := range rows {
		if err := agg.MarkStringAt(row.id, row.at); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWikipediaReadersGiveTheKnownDailyCounts(t *testing.T) {
	s, rows := redistest.Real(t), sharedLog(t, "wikipedia-readers.csv")
	agg := start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 10_000 * day}))
	markRows(t, agg, rows)
	must(t, agg.Flush(ctx))
	reader := start(t, s.Client())
	for i, want := range []int{1061, 1122, 1122, 1010, 876, 1050, 1229, 1164, 1145, 1214, 1028, 868, 926, 1187, 1161, 1166} {
		date := fmt.Sprintf("2014-01-%02d", 7+i)
		if count := got(reader.Count(ctx, aggregator.Period(date)))(t); count.Users != want {
			t.Errorf("%s: %d users, want %d", date, count.Users, want)
		}
	}
}
