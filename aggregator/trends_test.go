package aggregator_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// trendsRound asks what one round of the dashboard's Trends view does.
func trendsRound(t *testing.T, p *rig.Process) []any {
	t.Helper()
	var month aggregator.Window
	return []any{
		testkit.Get(p.Series(ctx, month, aggregator.Day))(t),
		testkit.Get(p.RollingSeries(ctx, month, aggregator.Day, 7))(t),
		testkit.Get(p.RollingSeries(ctx, month, aggregator.Day, 30))(t),
		testkit.Get(p.Lifecycle(ctx, month, aggregator.Day))(t),
		testkit.Get(p.Frequency(ctx, month, aggregator.Day))(t),
		testkit.Get(p.Retention(ctx, month, aggregator.RetentionOptions{}))(t),
	}
}

// This is 1.5 million users a day out of 30 million, with a cache of 64 MiB and 20 MB a round, all divided by 20.
func TestWarmTrendsReadLittleThoughTheirPagesDoNotFitTheCache(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	const scale, pages, usersInPage = 20, 8, 3 << 16
	const perDay, cacheBytes, mostBytes = pages * usersInPage / 20, 64 << 20 / scale, 20_000_000 / scale
	server := redistest.Real(t)
	ns := rig.New(t, server, rig.Config{Keep: aggregator.Keep{Minutes: 10 * time.Minute, Hours: 2 * time.Hour}})
	random := rand.New(rand.NewPCG(1, 2))
	anybody := func() uint32 { return random.Uint32N(pages)*bitpage.Bits + random.Uint32N(usersInPage) }
	marker := ns.Start()
	testkit.Get(marker.Settings(ctx))(t)
	writer := rig.NewWriter(t, ns.StoreOn(ns.Client))
	for ago := range 60 {
		entry := rig.Marks(aggregator.DefaultEvent, ns.Now().Add(-time.Duration(ago)*day))
		for range perDay {
			entry.Users.Small.Add(anybody())
		}
		testkit.Must(t, writer.Write(ctx, []buffer.Entry{entry}).Err)
	}

	round := func(p *rig.Process) (answers []any, bytes int64) {
		for range 1000 {
			testkit.Must(t, marker.Mark(int64(anybody())))
		}
		testkit.Must(t, marker.Flush(ctx))
		ns.Advance(15 * time.Second)
		sent := func() int64 { return testkit.Get(strconv.ParseInt(server.Info("total_net_output_bytes"), 10, 64))(t) }
		before := sent()
		answers = trendsRound(t, p)
		return answers, sent() - before
	}
	wantWarm := func(p *rig.Process, when string, warmUp int, most int64) {
		t.Helper()
		var answers []any
		for n := range warmUp + 2 {
			var bytes int64
			if answers, bytes = round(p); n >= warmUp && bytes > most {
				t.Errorf("%s, round %d read %d bytes, want at most %d", when, n, bytes, most)
			}
		}
		if want := trendsRound(t, ns.Reader()); !reflect.DeepEqual(answers, want) {
			t.Errorf("%s, the answers are %v, and with a large cache %v", when, answers, want)
		}
	}

	asker := ns.Start(aggregator.WithCacheSize(cacheBytes))
	_, coldBytes := round(asker)
	wantWarm(asker, "at first", 1, mostBytes)
	testkit.Must(t, marker.Mark(7))
	testkit.Must(t, marker.Flush(ctx))
	testkit.Must(t, marker.Forget(ctx, "7"))
	if _, bytes := round(asker); bytes > coldBytes/5 {
		t.Errorf("after an erase in one of %d lanes a round read %d bytes, and the first read %d", pages, bytes, coldBytes)
	}
	wantWarm(asker, "after an erase", 1, mostBytes)
	// With a smaller cache, only retention reads its 30 days again, at 2 bytes a user.
	wantWarm(ns.Start(aggregator.WithCacheSize(cacheBytes*5/8)), "with a smaller cache", 2, 30*2*perDay+mostBytes)
}

func TestRetentionThatIsRevisedFromCopiesMatchesAPlainMap(t *testing.T) {
	t.Parallel()
	const days = 6
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := rig.New(t, s, rig.Config{})
		random := rand.New(rand.NewPCG(1, 2))
		some := func(count int) (ids []string) {
			for range count {
				ids = append(ids, fmt.Sprint(50*random.IntN(3000)), fmt.Sprint("name", random.IntN(3000)))
			}
			return ids
		}
		marker, asker := ns.Start(), ns.Start(aggregator.WithCacheSize(100<<10)) // too small for the pages
		for ago := range days {
			ns.Mark(marker, "review", time.Duration(ago)*day, some(1200)...)
		}
		testkit.Must(t, marker.Flush(ctx))
		window := aggregator.Between(ns.Now().Add(-(days-1)*day), time.Time{})

		for round, change := range []func(){
			func() {},
			func() { ns.Deliver(marker, "review", 0, some(5)...) },
			func() { ns.Deliver(marker, "review", 0, append(some(20), "newcomer")...) },
			func() { ns.Mark(asker, "review", 0, append(some(5), "pending")...) },
			func() { ns.Deliver(marker, "review", 0, some(1000)...) },
			func() { ns.Deliver(marker, "review", 2*day, some(5)...) },
			func() { ns.Deliver(marker, "review", 0, some(5)...) },
			func() {
				erased := some(10)
				testkit.Must(t, marker.ForgetMany(ctx, erased))
				ns.Model.Erase("", erased...)
			},
		} {
			change()
			steps := ns.Model.Steps("review", ns.Model.Edges("day", time.UTC))
			for onOrAfter, ask := range map[bool]retentionMethod{false: asker.In("review").Retention, true: asker.In("review").RetentionOnOrAfter} {
				table := testkit.Get(ask(ctx, window, aggregator.RetentionOptions{}))(t)
				hasCells := func(cohort aggregator.Cohort, want []int) bool { return slices.Equal(cohort.Returned, want) }
				if want := steps.Retention(false, onOrAfter); !slices.EqualFunc(table.Cohorts, want, hasCells) {
					t.Fatalf("round %d: the table is %v, want %v", round, table.Cohorts, want)
				}
			}
		}
	})
}

type retentionMethod = func(context.Context, aggregator.Window, aggregator.RetentionOptions) (aggregator.Retention, error)
