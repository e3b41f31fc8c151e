package aggregator_test

import (
	"errors"
	"fmt"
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

// bytesRead returns how much Redis sent to its clients during read.
func bytesRead(t *testing.T, admin *redis.Client, read func()) int {
	t.Helper()
	total := func() int {
		_, rest, _ := strings.Cut(admin.Info(ctx, "stats").Val(), "total_net_output_bytes:")
		return testkit.Get(strconv.Atoi(strings.Fields(rest)[0]))(t)
	}
	before := total()
	read()
	return total() - before
}

func TestQueriesReadOnlyWhatTheyNeed(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	admin, today := s.Client(), aggregator.Period("today")
	_, clock := clockAt(t, "2026-03-20T10:00:10Z")
	testkit.Must(t, rig.Start(t, admin, clock).MarkBatchSync(ctx, aggregator.Marks{IDs: testkit.Spaced(0, 100, 100_000)})) // 11 plain pages
	uncached := func() *rig.Process { return rig.Start(t, s.Client(), clock, aggregator.WithCacheSize(1)) }
	const page = 120 << 10

	var first aggregator.Listing
	if read := bytesRead(t, admin, func() { first = testkit.Get(uncached().List(ctx, today, aggregator.Paging{}))(t) }); read < 10*page {
		t.Errorf("a first page read %d bytes, which cannot be the whole set", read)
	}
	if read := bytesRead(t, admin, func() { testkit.Get(uncached().List(ctx, today, aggregator.Paging{Cursor: first.NextCursor}))(t) }); read > 2*page {
		t.Errorf("a second page read %d bytes", read)
	}
	if read := bytesRead(t, admin, func() { testkit.Get(uncached().Check(ctx, today, []string{"100", "9000000", "7"}))(t) }); read > page/8 {
		t.Errorf("checking three IDs read %d bytes", read)
	}
	warm := rig.Start(t, s.Client(), clock)
	testkit.Get(warm.Count(ctx, today))(t)
	if read := bytesRead(t, admin, func() { testkit.Get(warm.Count(ctx, today))(t) }); read > page/8 {
		t.Errorf("a repeated count read %d bytes", read)
	}
}

func TestTheCacheNeverServesAStalePage(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
		reader, writer, window := rig.Start(t, s.Client(), clock), rig.Start(t, rdb, clock), aggregator.Last(10*time.Minute)
		var want []string
		for i := range 6 { // plain, and packed or small, by turns
			want = append(want, strconv.Itoa(i))
			testkit.Must(t, writer.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-time.Duration(i%2) * 5 * time.Minute), IDs: want[i:]}))
			rig.WantUsers(t, reader, window, want...)
		}
		foldNow(t, rdb, manual.Now)
		rig.WantUsers(t, reader, window, want...)
		testkit.Must(t, rdb.Del(ctx, "rollcall:{i0}:plain:m20260320T1000:0:active").Err())
		// A warm reader goes by the journal, which a deletion by hand is not in.
		rig.WantUsers(t, rig.Start(t, s.Client(), clock), window, "1", "3", "5")
	})
}

func TestConcurrentCountsShareReadsButSeeTheirOwnMarks(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"0"}}))
	var reads atomic.Int64
	hook.Set(func(commands []redis.Cmder, send func() error) error {
		if readsUsers(commands) {
			reads.Add(1)
		}
		return send()
	})
	const callers, rounds = 32, 20
	var marked atomic.Int64
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for round := range rounds {
				err := agg.Mark(int64(1 + caller*rounds + round))
				floor := 1 + int(marked.Add(1))
				if count, countErr := agg.Count(ctx, twoHours); errors.Join(err, countErr) != nil || count.Users < floor {
					t.Errorf("count = %d, %v after %d marks", count.Users, errors.Join(err, countErr), floor)
				}
			}
		})
	}
	group.Wait()
	if reads.Load() == 0 || reads.Load() > callers*rounds/2 {
		t.Errorf("%d counts took %d reads", callers*rounds, reads.Load())
	}
}

func TestACachedCountIsNeverOlderThanAllowed(t *testing.T) {
	t.Parallel()
	manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
	rdb := redistest.Mini(t).Client()
	agg, other := rig.Start(t, rdb, clock), rig.Start(t, rdb, clock)
	for i, step := range []struct {
		wait, maxAge time.Duration
		want         int
	}{{0, 10 * time.Second, 1}, {10 * time.Second, 10 * time.Second, 1}, {1, 10 * time.Second, 3}, {0, 0, 4}} {
		testkit.Must(t, errors.Join(other.Mark(int64(i)), other.Flush(ctx)))
		manual.Advance(step.wait)
		if count := testkit.Get(agg.CountCached(ctx, twoHours, step.maxAge))(t); count.Users != step.want || manual.Now().Sub(count.AsOf) > step.maxAge {
			t.Errorf("step %d: %d users as of %v, want %d", i, count.Users, count.AsOf, step.want)
		}
	}
}

func TestAWatcherFollowsTheCountAndOwnsUpToFailures(t *testing.T) {
	t.Parallel()
	rdb := redistest.Mini(t).Client()
	hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb)
	watcher := agg.Watch(twoHours, 10*time.Millisecond)
	waitFor := func(users int, kind error) {
		t.Helper()
		redistest.Eventually(t, time.Minute, func() error {
			if count, err := watcher.Count(); count.Users != users || !errors.Is(err, kind) {
				return fmt.Errorf("count = %d, error = %w", count.Users, err)
			}
			return nil
		})
	}
	waitFor(0, nil)
	testkit.Must(t, agg.Mark(1))
	waitFor(1, nil)
	hook.CutAll()
	waitFor(1, aggregator.ErrUnavailable)
	hook.Clear()
	testkit.Must(t, agg.Mark(2))
	waitFor(2, nil)
	testkit.Must(t, agg.Close(ctx))
	waitFor(2, aggregator.ErrClosed)
	watcher.Stop()

	_, err := agg.Watch(twoHours, 0).Count()
	testkit.WantError(t, err, aggregator.ErrBadRequest, "interval")
}

func TestAPanicInTheClientFailsOnlyTheQuery(t *testing.T) {
	t.Parallel()
	rdb := redistest.Mini(t).Client()
	hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	hook.Set(func([]redis.Cmder, func() error) error { panic("a hook's bug") })
	_, err := agg.Count(ctx, twoHours)
	testkit.WantError(t, err, aggregator.ErrUnavailable, "a hook's bug")
	hook.Clear()
	rig.WantUsers(t, agg, twoHours, "1")
}

func TestLargeQueriesTakeTurnsAndHoldUpNoSmallOne(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	_, clock := clockAt(t, "2026-03-20T10:00:10Z")
	hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb, clock)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	var planned, reading atomic.Int64
	opened := make(chan struct{})
	hook.Set(func(commands []redis.Cmder, send func() error) error {
		if readsPages(commands) && redistest.Touches(commands, ":d2026") {
			reading.Add(1)
			<-opened
		}
		if redistest.Touches(commands, "}:pages:") {
			defer planned.Add(1)
		}
		return send()
	})
	const tables = 4 // of which each may need over half of the memory
	var group sync.WaitGroup
	for range tables {
		group.Go(func() {
			if table, err := agg.Retention(ctx, allKept, aggregator.RetentionOptions{}); err != nil || table.Cohorts[400].Size != 1 {
				t.Errorf("%d cohorts, %v", len(table.Cohorts), err)
			}
		})
	}
	redistest.Eventually(t, time.Minute, func() error { return errors.Join(atLeast(planned.Load(), tables), atLeast(reading.Load(), 1)) })
	rig.WantUsers(t, agg, aggregator.Last(time.Minute), "1")
	if running := reading.Load(); running != 1 {
		t.Errorf("%d tables are being read at once", running)
	}
	close(opened)
	group.Wait()
}

func TestAQueryThatOutlastsItsOldestBucketStartsAgain(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	rdb := s.Client()
	manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
	hook, agg, marked := redistest.Intercept(rdb), rig.Start(t, rdb, clock), manual.Now().Add(-119*time.Minute)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: marked, IDs: []string{"1"}}))
	foldNow(t, rdb, manual.Now)
	var once sync.Once
	hook.Set(func(commands []redis.Cmder, send func() error) error {
		if readsPages(commands) {
			once.Do(func() { manual.Advance(15 * time.Minute); s.Mini.FastForward(15 * time.Minute) })
		}
		return send()
	})
	if count := testkit.Get(agg.Count(ctx, aggregator.Between(marked, marked.Add(time.Minute)).Widen()))(t); count.Users != 1 || manual.Now().Sub(marked) < 2*time.Hour {
		t.Errorf("count = %+v at %v", count, manual.Now())
	}
}

func TestACallerCannotChangeAnothersWarnings(t *testing.T) {
	t.Parallel()
	event := testkit.Get(rig.Start(t, redistest.Mini(t).Client()).Event("misspelt"))(t)
	set := testkit.Get(event.Active(ctx, twoHours))(t)
	testkit.Get(event.CountCached(ctx, twoHours, time.Hour))(t).Warnings[0].Code, set.Coverage().Warnings[0].Code = "", ""
	if count := testkit.Get(event.CountCached(ctx, twoHours, time.Hour))(t); count.Warnings[0].Code == "" || set.Coverage().Warnings[0].Code == "" {
		t.Errorf("warnings = %q and %q", count.Warnings, set.Coverage().Warnings)
	}
}
