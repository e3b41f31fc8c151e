package aggregator_test

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var awkwardIDs = []string{
	"0", "268435455", "268435456", "4294967296", "9007199254740993", "18446744073709551615", "-100123",
	"007", "Ann", "ann", "a/b c", "{x}", "用户",
}

func TestThirteenAwkwardIDsAreThirteenUsers(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := rig.Start(t, s.Client())
		var before int64
		if s.Mini == nil {
			before = s.UsedMemory()
		}
		agg.MarkAll(aggregator.DefaultEvent, awkwardIDs...)
		testkit.Must(t, agg.Mark(1<<53+1))
		testkit.Must(t, agg.Mark(-100123))
		rig.WantUsers(t, agg, twoHours, awkwardIDs...)
		testkit.Must(t, agg.Flush(ctx))
		if s.Mini == nil {
			grown := s.UsedMemory() - before
			t.Logf("Redis grew by %d bytes", grown)
			if grown > 1_000_000 {
				t.Error("want under 1 MB")
			}
		}
		other := rig.Start(t, s.Client())
		rig.WantUsers(t, other, twoHours, awkwardIDs...)
		strangers := []string{"7", "ANN", "9007199254740992", "-0", "a/b"}
		for id, active := range testkit.Get(other.Check(ctx, twoHours, slices.Concat(awkwardIDs, strangers)))(t).Active {
			if active == slices.Contains(strangers, id) {
				t.Errorf("%q: active = %v", id, active)
			}
		}
	})
}

func TestAHugeIDCostsKilobytesBesideASmallOne(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	rdb := s.Client()
	agg := rig.Start(t, rdb)
	testkit.Must(t, agg.Mark(4_000_000_000))
	testkit.Must(t, agg.Flush(ctx))
	rig.WantUsers(t, agg, twoHours, "4000000000")
	var bytes int64
	for _, key := range redistest.Keys(t, rdb, "*") {
		bytes += rdb.MemoryUsage(ctx, key).Val()
	}
	if bytes == 0 || bytes > 10_000 {
		t.Errorf("the keys take %d bytes", bytes)
	}
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"7", "20000000000000001"}}))
	rig.WantUsers(t, rig.Start(t, s.Client()), twoHours, "7", "20000000000000001", "4000000000")
}

func TestAskingAboutStrangersCreatesNothing(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	agg := rig.Start(t, rdb, aggregator.WithMaxEvents(1))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"aB3", "Ab3"}}))
	before := redistest.Keys(t, rdb, "*")
	for i := range 20 {
		count := testkit.Get(agg.In(fmt.Sprint("typo", i)).Count(ctx, twoHours))(t)
		if count.Users != 0 || len(count.Warnings) != 1 || count.Warnings[0].Code != "unknown_event" {
			t.Errorf("an unknown event gave %+v", count)
		}
		if testkit.Get(agg.IsActive(ctx, twoHours, "ab3"+strings.Repeat(" ", i)))(t) {
			t.Error("a stranger is active")
		}
	}
	if after := redistest.Keys(t, rdb, "*"); !slices.Equal(before, after) {
		t.Errorf("keys went from %v to %v", before, after)
	}
	testkit.Must(t, agg.In("real").Mark(1))
	rig.WantUsers(t, agg, twoHours, "aB3", "Ab3")
}

func TestEventsAreIndependent(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := rig.Start(t, s.Client())
		a, ab := agg.In("a"), agg.In("a:b")
		_, err := agg.Event("a{b}")
		testkit.WantError(t, err, aggregator.ErrBadRequest, "a{b}")
		testkit.Must(t, a.Mark(1))
		testkit.Must(t, agg.Flush(ctx))
		testkit.Must(t, ab.Mark(2))
		if events := testkit.Get(agg.Events(ctx))(t); !slices.Equal(events, []string{"a", "a:b", "active"}) {
			t.Errorf("events = %v", events)
		}
		testkit.Must(t, agg.Flush(ctx))
		rig.WantUsers(t, a, twoHours, "1")
		rig.WantUsers(t, ab, twoHours, "2")
		rig.WantUsers(t, agg, twoHours)
	})
}

func TestAFullDictionaryRefusesNewNamesAndCountsKnownOnes(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
		a, b := rig.Start(t, s.Client(), clock, aggregator.WithMaxNames(3)), rig.Start(t, s.Client(), clock, aggregator.WithMaxNames(3))
		testkit.Must(t, a.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"ann", "bob", "cy"}}))
		manual.Advance(time.Hour)
		testkit.WantError(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"dee"}}), aggregator.ErrLimitExceeded, "dee", "--max-names")
		b.MarkAll(aggregator.DefaultEvent, "eve")
		testkit.Must(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"bob", "7"}})) // not blamed for eve
		rig.WantUsers(t, b, aggregator.Last(time.Minute), "bob", "7")
		if stats := b.Stats(); stats.Refused.LimitExceeded != 2 || stats.PendingMarks != 0 {
			t.Errorf("stats = %+v", stats)
		}
		testkit.Must(t, a.Forget(ctx, "ann"))
		testkit.Must(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"dee"}}))
	})
}

func TestEventsPastTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		a, b := rig.Start(t, s.Client(), aggregator.WithMaxEvents(2)), rig.Start(t, s.Client(), aggregator.WithMaxEvents(2))
		marks := func(event string) aggregator.Marks { return aggregator.Marks{Event: event, IDs: []string{"1"}} }
		testkit.WantError(t, a.MarkBatch(marks("x"), marks("y"), marks("z")), aggregator.ErrLimitExceeded, "--max-events")
		testkit.Must(t, b.MarkBatch(marks("z")))
		testkit.Must(t, a.MarkBatchSync(ctx, marks("x"), marks("y"), marks("")))
		testkit.WantError(t, b.Flush(ctx), aggregator.ErrLimitExceeded, `"z"`)
		redistest.Eventually(t, time.Minute, func() error {
			if b.MarkBatch(marks("z")) == nil {
				return fmt.Errorf("%q is still accepted", "z")
			}
			return nil
		})
		testkit.Must(t, b.MarkBatchSync(ctx, marks("x")))
	})
}

func TestAHandleOutlivesItsEventsIdleness(t *testing.T) {
	t.Parallel()
	manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
	rdb, _ := cutOff(redistest.Mini(t))
	agg := rig.Start(t, rdb, clock, aggregator.WithMaxEvents(1))
	old, next := agg.In("old"), agg.In("next")
	for _, event := range []*aggregator.Event{old, next, old} {
		testkit.Must(t, event.Mark(1))
		testkit.Must(t, event.MarkString("ann"))
		testkit.WantError(t, agg.In("other").Mark(1), aggregator.ErrLimitExceeded)
		testkit.WantError(t, agg.Flush(ctx), aggregator.ErrUnavailable)
		manual.Advance(2 * time.Hour)
	}
	if pending := agg.Stats().PendingMarks; pending != 6 {
		t.Errorf("%d marks are pending, want 6", pending)
	}
}

func TestThousandsOfSmallEventsAreCheap(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	const events, users = 5000, 20
	for _, test := range []struct {
		name             string
		spread, perFlush int
	}{{"one flush", 3_000_000, users}, {"one mark per event per flush", 3_000_000, 1}, {"IDs under 60,000", 60_000, users}} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			testkit.InChildProcess(t, func(liveHeap func() int64) {
				s := redistest.Real(t)
				manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
				heapBefore, redisBefore := liveHeap(), s.UsedMemory()
				agg, random := rig.Start(t, s.Client(), clock), rand.New(rand.NewPCG(5, 6))
				handles, sampled := make([]*aggregator.Event, events), map[string]bool{}
				for i := range handles {
					handles[i] = agg.In(fmt.Sprint("course:", i))
				}
				for round := 1; round <= users; round++ {
					for i, handle := range handles {
						id := strconv.Itoa(random.IntN(test.spread))
						testkit.Must(t, handle.MarkString(id))
						if i == events-1 {
							sampled[id] = true
						}
					}
					if round%test.perFlush == 0 {
						testkit.Must(t, agg.Flush(ctx))
						manual.Advance(10 * time.Second)
					}
				}
				foldNow(t, s.Client(), manual.Now)
				heap, stored := liveHeap()-heapBefore, s.UsedMemory()-redisBefore
				t.Logf("%.1f MB of Redis, %.1f MB of heap", float64(stored)/1e6, float64(heap)/1e6)
				if stored > 50e6 || heap > 100e6 {
					t.Error("want under 50 MB of Redis and 100 MB of heap")
				}
				rig.WantUsers(t, handles[events-1], twoHours, keysOf(sampled)...)
			})
		})
	}
}

// logRow is one row of a log of marks.
type logRow struct {
	id string
	at time.Time
}

// modelOf returns the plain map of a log.
func modelOf(rows []logRow) *testkit.Model {
	model := &testkit.Model{}
	for _, row := range rows {
		model.Add(aggregator.DefaultEvent, row.at, row.id)
	}
	return model
}

func sharedLog(t *testing.T, name string) []logRow {
	t.Helper()
	file := testkit.Get(os.Open(redistest.SharedData(t, name)))(t)
	defer file.Close()
	var rows []logRow
	for _, record := range testkit.Get(csv.NewReader(file).ReadAll())(t)[1:] {
		rows = append(rows, logRow{record[0], time.Unix(testkit.Get(strconv.ParseInt(record[1], 10, 64))(t), 0)})
	}
	return rows
}

func markRows(t *testing.T, agg *rig.Process, rows []logRow) {
	t.Helper()
	for _, row := range rows {
		if err := agg.MarkStringAt(row.id, row.at); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWikipediaReadersGiveTheKnownDailyCounts(t *testing.T) {
	t.Parallel()
	s, rows := redistest.Real(t), sharedLog(t, "wikipedia-readers.csv")
	agg := rig.Start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 10_000 * day}))
	markRows(t, agg, rows)
	testkit.Must(t, agg.Flush(ctx))
	reader := rig.Start(t, s.Client())
	for i, want := range []int{1061, 1122, 1122, 1010, 876, 1050, 1229, 1164, 1145, 1214, 1028, 868, 926, 1187, 1161, 1166} {
		date := fmt.Sprintf("2014-01-%02d", 7+i)
		if count := testkit.Get(reader.Count(ctx, aggregator.Period(date)))(t); count.Users != want {
			t.Errorf("%s: %d users, want %d", date, count.Users, want)
		}
	}
}
