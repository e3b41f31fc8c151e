package aggregator_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// traffic counts what flushes send, leaving out the polling that goes on by the clock.
// A background task polls the dictionary too, so only requests about trafficName's names count.
// The aggregator's clock must stand still, or packing is counted.
type traffic struct{ trips, commands atomic.Int64 }

const trafficName = "user-"

func watchTraffic(rdb redis.UniversalClient) *traffic {
	counted := &traffic{}
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if commands[0].Name() == "evalsha" && (writesPages(commands) || redistest.Touches(commands, "}:plain:") || redistest.Touches(commands, "}:packed:") ||
			redistest.Touches(commands, trafficName) || redistest.Touches(commands, "}:pages:") && redistest.Touches(commands, "}:receipt:")) {
			counted.trips.Add(1)
			counted.commands.Add(int64(len(commands)))
		}
		return send()
	})
	return counted
}

func TestAMillionRepeatsCostNoMoreThanOneMark(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	_, clock := clockAt(t, "2026-03-20T10:00:00Z")
	commands := func(prefix string, marks int) int64 {
		rdb := s.Client()
		counted, agg := watchTraffic(rdb), rig.Start(t, rdb, clock, aggregator.WithPrefix(prefix))
		for i := range marks {
			testkit.Must(t, agg.Mark(42))
			if i%100_000 == 0 {
				testkit.Must(t, agg.Flush(ctx))
			}
		}
		testkit.Must(t, agg.Flush(ctx))
		return counted.commands.Load()
	}
	if one, million := commands("one", 1), commands("million", 1_000_000); one == 0 || million > one {
		t.Errorf("one mark took %d commands and a million took %d", one, million)
	}
}

func TestAnIdleProcessWritesNothing(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	rdb, admin := s.Client(), s.Client()
	recorder, agg := redistest.Record(rdb), rig.Start(t, rdb, aggregator.WithFlushInterval(10*time.Millisecond))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	foldNow(t, admin, time.Now) // the first look at a journal notes when to trim it
	changes := func() string {
		_, rest, _ := strings.Cut(admin.Info(ctx, "persistence").Val(), "rdb_changes_since_last_save:")
		return strings.Fields(rest)[0]
	}
	before := changes()
	recorder.Reset()
	redistest.Eventually(t, time.Minute, func() error { return atLeast(recorder.RoundTrips(), 10) })
	if after := changes(); after != before {
		t.Errorf("changes went from %s to %s", before, after)
	}
}

func TestRoundTripsDoNotGrowWithTheFlush(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	clock, stopped := clockAt(t, "2026-03-20T10:00:00Z")
	counted, agg := watchTraffic(rdb), rig.Start(t, rdb, stopped)
	agg.MarkAll(aggregator.DefaultEvent, testkit.Spaced(0, 1301, 200_000)...)
	for minute := range 100 {
		testkit.Must(t, agg.MarkAt(int64(minute)*100_000, clock.Now().Add(-time.Duration(minute)*time.Minute)))
	}
	for i := range 20_000 {
		testkit.Must(t, agg.MarkString(trafficName+strconv.Itoa(i)))
	}
	testkit.Must(t, agg.Flush(ctx))
	// Names are looked up and allocated, pages registered, read and written.
	if flushes, trips := agg.Stats().Flushes, counted.trips.Load(); trips == 0 || trips > 5*int64(flushes) {
		t.Errorf("%d flushes took %d round trips", flushes, trips)
	}
}

func TestScatteredUsersStaySmall(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	agg, before := rig.Start(t, s.Client()), s.UsedMemory()
	random, want := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for len(want) < 1000 {
		id := strconv.Itoa(random.IntN(1 << 28))
		want[id] = true
		testkit.Must(t, agg.MarkString(id))
		if len(want)%100 == 0 {
			testkit.Must(t, agg.Flush(ctx))
		}
	}
	foldNow(t, s.Client(), time.Now)
	grown := s.UsedMemory() - before
	t.Logf("Redis grew by %d bytes", grown)
	if grown > 2_000_000 {
		t.Error("want under 2 MB")
	}
	rig.WantUsers(t, agg, twoHours, keysOf(want)...)
}

func TestABackFillStaysSmall(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	rdb, now := s.Client(), time.Now()
	agg, before := rig.Start(t, rdb), s.UsedMemory()
	random, want := rand.New(rand.NewPCG(3, 4)), map[string]bool{}
	for range 100_000 {
		id := random.Int64N(10_000_000)
		want[strconv.FormatInt(id, 10)] = true
		testkit.Must(t, agg.MarkAt(id, now.Add(-time.Duration(random.Int64N(int64(365*day))))))
	}
	testkit.Must(t, agg.Flush(ctx))
	foldNow(t, rdb, time.Now)
	_, rest, _ := strings.Cut(rdb.Info(ctx, "memory").Val(), "used_memory_peak:")
	peak := testkit.Get(strconv.ParseInt(strings.Fields(rest)[0], 10, 64))(t) - before
	t.Logf("Redis peaked %d bytes above empty", peak)
	if peak > 20_000_000 {
		t.Error("want under 20 MB")
	}
	rig.WantUsers(t, rig.Start(t, s.Client()), allKept, keysOf(want)...)
}

func TestProcessesThatRaceForPackedPagesLoseNothing(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		const processes, rounds = 4, 15
		yesterday := time.Now().Add(-day)
		var group sync.WaitGroup
		for p := range processes {
			agg := rig.Start(t, s.Client())
			group.Go(func() {
				for _, id := range testkit.Spaced(500_000+p, processes, rounds) {
					if err := agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{id}}, aggregator.Marks{At: yesterday, IDs: []string{id}}); err != nil {
						t.Error(err)
					}
				}
				if failed := agg.Stats().FailedFlushes; failed > 0 {
					t.Errorf("%d flushes failed, but a conflict is no failure", failed)
				}
			})
		}
		group.Wait()
		reader, want := rig.Start(t, s.Client()), testkit.Numbers(500_000, processes*rounds)
		rig.WantUsers(t, reader, aggregator.Last(5*time.Minute), want...)
		rig.WantUsers(t, reader, aggregator.Between(yesterday, yesterday.Add(time.Second)).Widen(), want...)
	})
}

func TestRepeatMarksAllocateNothing(t *testing.T) {
	_, clock := clockAt(t, "2026-03-20T10:00:00Z")
	agg := rig.Start(t, redistest.Real(t).Client(), clock)
	var boxed any = uint64(1234567)
	for name, mark := range map[string]func() error{
		"small":     func() error { return agg.Mark(1234567) },
		"snowflake": func() error { return agg.Mark(1 << 60) },
		"uuid":      func() error { return agg.MarkString("7d444840-9dc0-11d1-b245-5ffdce74fad2") },
		"any":       func() error { return agg.MarkValue(boxed) },
	} {
		if allocs := testing.AllocsPerRun(10_000, func() { testkit.Must(t, mark()) }); allocs > 0 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
}
