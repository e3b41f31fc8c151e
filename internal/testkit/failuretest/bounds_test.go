package failuretest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

// fillDays gives each of so many days two full-sized pages, and returns all
// the users. User 0 is in every day, and each other user in one of 12.
func fillDays(t *testing.T, server *redistest.Server, days int) (users int) {
	t.Helper()
	redistest.Slow(t)
	const step, pages = 12, 2
	p := start(t, server.Client(), onDemand)
	for day := range days {
		at := opening.AddDate(0, 0, -10-day)
		testkit.Must(t, p.MarkAt(0, at))
		ids := make([]string, 0, pages*bitpage.Bits/step)
		for id := day % step; id < pages*bitpage.Bits; id += step {
			ids = append(ids, strconv.Itoa(id))
		}
		testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{At: at, IDs: ids}))
	}
	testkit.Must(t, p.Close(ctx))
	return pages * bitpage.Bits / step * min(days, step)
}

// copyDays is the fast way to a long history: it repeats the days that fillDays has written.
func copyDays(t *testing.T, server *redistest.Server, filled, days int) {
	t.Helper()
	date := func(day int) string { return opening.AddDate(0, 0, -10-day).Format("20060102") }
	rdb := server.Client()
	for _, page := range []string{"0", "1"} {
		key := func(day int) string { return laneKey("i"+page, "packed:d"+date(day)+":"+page+":active") }
		for day := filled; day < days; day++ {
			testkit.Must(t, rdb.Copy(ctx, key(day%filled), key(day), 0, false).Err())
		}
		server.Do("HSET", laneKey("meta", "pages:active"), "i"+page+":"+page, date(days-1)+" "+date(0))
	}
}

var allKept = aggregator.Period("all")

func TestBigQueriesAtOnceEvictNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--maxmemory-policy", "volatile-lru")
	users := fillDays(t, server, 3)
	copyDays(t, server, 3, 300) // 74 MB
	server.Do("CONFIG", "SET", "maxmemory", server.UsedMemory()+16<<20)

	// Slow enough for replies to pile up in Redis.
	link := linkTo(t, server, slowlink.Config{BytesPerSecond: 200 << 20})
	p := start(t, connect(t, redis.Options{Addr: link.Addr()}), aggregator.WithCacheSize(1))
	var queries sync.WaitGroup
	for i := range 4 {
		window := aggregator.Between(opening.AddDate(0, 0, -320-i), opening)
		queries.Go(func() {
			if count, err := p.Count(ctx, window); err != nil || count.Users != users || len(count.Warnings) > 0 {
				t.Errorf("count = %+v, %v; want %d", count, err, users)
			}
		})
	}
	table, err := p.Retention(ctx, allKept, aggregator.RetentionOptions{OnlyNew: true})
	queries.Wait()
	testkit.Must(t, err)
	for _, cohort := range table.Cohorts {
		users -= cohort.Size
	}
	if evicted := server.Info("evicted_keys"); evicted != "0" || users != 0 {
		t.Errorf("%s keys were evicted, and the cohorts lack %d users", evicted, users)
	}
}

func TestQueriesAndErasesFinishOverASlowLink(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	users := fillDays(t, server, 2)
	copyDays(t, server, 2, 40) // in one round trip, 10 s for a count and 5 s for an erase
	link := linkTo(t, server, slowlink.Config{BytesPerSecond: 1 << 20})
	p := start(t, connect(t, redis.Options{Addr: link.Addr()}), aggregator.WithCacheSize(1))
	if count, err := p.Count(ctx, allKept); err != nil || count.Users != users {
		t.Errorf("count = %d, %v; want %d", count.Users, err, users)
	}
	testkit.Must(t, p.Forget(ctx, "0"))
	if count, err := start(t, server.Client()).Count(ctx, allKept); err != nil || count.Users != users-1 {
		t.Errorf("after the erase, count = %d, %v; want %d", count.Users, err, users-1)
	}
}

func TestAQueryAdaptsWhenTheLinkSlowsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	users := fillDays(t, server, 2)
	copyDays(t, server, 2, 18)
	link := linkTo(t, server, slowlink.Config{})
	p := start(t, connect(t, redis.Options{Addr: link.Addr(), ContextTimeoutEnabled: true}), aggregator.WithCacheSize(1), eagerly)
	p.Deliver("other", "1") // so that it keeps polling
	for _, bytesPerSecond := range []int{0, 700 << 10} {
		link.SetBytesPerSecond(bytesPerSecond)
		if count, err := p.Count(ctx, allKept); err != nil || count.Users != users {
			t.Errorf("at %d bytes a second, count = %d, %v; want %d", bytesPerSecond, count.Users, err, users)
		}
	}
}

// limitArguments fails the test at a command that ElastiCache Serverless would refuse.
func limitArguments(t *testing.T) redistest.PipelineHook {
	return func(ctx context.Context, commands []redis.Cmder, send redis.ProcessPipelineHook) error {
		for _, command := range commands {
			if args := len(command.Args()); args > 3999 {
				t.Errorf("a command has %d arguments: %.8v", args, command.Args()[:8])
			}
		}
		return send(ctx, commands)
	}
}

func TestNoCommandHasMoreThan3999Arguments(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	server.Breaks(redistest.NamedUsers) // in minutes that have expired only by the test's clock
	rdb, clock := server.Client(), config.NewManualClock(opening)
	rdb.AddHook(limitArguments(t))
	p := start(t, rdb, onDemand, rig.WithClock(clock), aggregator.WithBridge("active_users", ""), aggregator.WithZone(time.UTC))
	var everyPage []string
	for page := range 273 {
		everyPage = append(everyPage, testkit.Numbers(page*bitpage.Bits, 1)...)
	}
	var segment aggregator.Segment
	for i := range 150 {
		event := fmt.Sprint("e", i)
		p.MarkAll(event, slices.Concat(testkit.UUIDs(60*i, 60), testkit.Numbers(0, 250))...)
		if i < 64 {
			segment.Any = append(segment.Any, aggregator.Term{Event: event, Window: allKept})
		}
		if i < 10 {
			p.MarkAll(event, everyPage...)
		}
	}
	many := slices.Concat(testkit.Numbers(0, 20_000), testkit.UUIDs(0, 20_000))
	p.MarkAll(active, many...)
	testkit.Must(t, p.Flush(ctx))
	testkit.Must(t, holds(p, "e149", slices.Concat(testkit.UUIDs(60*149, 60), testkit.Numbers(0, 250))...))

	clock.Advance(48 * time.Hour)
	compactor := rig.Compactor(rdb, clock.Now)
	testkit.Must(t, errors.Join(compactor.Fold(ctx, bitpage.AllLanes), compactor.Pack(ctx), compactor.Prune(ctx), p.Forget(ctx, "7"), p.Forget(ctx, many[len(many)-1])))
	seen, err := p.LastSeen(ctx, allKept, many)
	testkit.Must(t, err)
	listing, err := p.Segment(ctx, segment, aggregator.Paging{Limit: 100_000})
	testkit.Must(t, err)
	if want := 64*60 + 250 + 272 - 1; len(seen.Seen) != len(many)-2 || len(listing.IDs) != want {
		t.Errorf("%d users were seen and %d listed, want %d and %d", len(seen.Seen), len(listing.IDs), len(many)-2, want)
	}
}

func TestAShortDeadlineFailsOnlyItsCaller(t *testing.T) {
	t.Parallel()
	server, spool := redistest.Real(t), t.TempDir()
	var gate gate
	p := start(t, gated(&gate, server.Client()), onDemand, aggregator.WithSpool(spool))
	p.Deliver(active, "1")
	gate.shutFor(func(command redis.Cmder) bool { return namesKeys(command, "}:scratch") })
	p.MarkAll(active, "2")
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	if err := p.Flush(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Flush = %v, want the deadline's error", err)
	}
	gate.open()
	testkit.Must(t, p.Flush(ctx))
	files, _ := filepath.Glob(spool + "/*.spool")
	if stats := p.Stats(); stats.FailedFlushes > 0 || stats.Trouble != nil || len(files)+len(p.Logged("cannot")) > 0 {
		t.Errorf("it was taken for an outage: %+v, %q", stats, files)
	}
	testkit.Must(t, holds(start(t, server.Client()), active, "1", "2"))
}
