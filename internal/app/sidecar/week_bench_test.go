//go:build unix

package sidecar

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
)

// The service has 200 events of 500 UUIDs each. Half of the users come on any day, once.
const (
	serviceEvents = 200
	serviceUsers  = 100_000
	dailyUsers    = 50_000
	historyDays   = 90
	oneDay        = 24 * time.Hour
)

// BenchmarkWeek gives the embedded store 90 days of history and a simulated week, and then
// measures a sidecar that starts on its data folder. Run it with -benchtime 1x.
func BenchmarkWeek(b *testing.B) {
	for b.Loop() {
		dir := b.TempDir()
		simulateWeek(b, dir)
		measureSidecar(b, dir)
	}
}

func visitOf(user int) (event, id string) {
	return "tenant:" + strconv.Itoa(user%serviceEvents), history{uuids: true}.id(user)
}

// visitsOfDay returns a day's marks in order of time.
func visitsOfDay(random *rand.Rand, start time.Time) []aggregator.Marks {
	visits := make([]aggregator.Marks, dailyUsers)
	for i, user := range random.Perm(serviceUsers)[:dailyUsers] {
		event, id := visitOf(user)
		visits[i] = aggregator.Marks{Event: event, At: start.Add(oneDay / dailyUsers * time.Duration(i)), IDs: []string{id}}
	}
	return visits
}

// simulateWeek ends at the present, with a saved folder.
func simulateWeek(b *testing.B, dir string) {
	const step = time.Hour
	ctx, random := b.Context(), rand.New(rand.NewPCG(1, 2))
	clock := config.NewManualClock(time.Now().Add(-7 * oneDay))
	embedded := testkit.Get(startEmbedded())(b)
	defer embedded.close()
	embedded.stopExpiry()
	embedded.server.SetTime(clock.Now())
	rdb := testkit.Get(newClient(RedisConfig{URL: embedded.url, Mode: singleMode}))(b)
	defer rdb.Close()
	folder := testkit.Get(openDataFolder(dir))(b)
	defer folder.close()
	options := load(b, folder, rdb, aggregator.WithKeep(aggregator.Keep{Days: historyDays * oneDay}),
		func(c *config.Config) { c.Clock, c.Log = clock, zap.NewNop() })
	agg := testkit.Get(aggregator.New(rdb, options...))(b)
	defer func() { _ = agg.Close(context.Background()) }()
	// The aggregator folds by the real clock, which would be too seldom here.
	compactor := compact.New(store.New(rdb, store.Config{Prefix: config.Default().Prefix, Now: clock.Now, Log: zap.NewNop()}))
	mark := func(visits []aggregator.Marks) {
		testkit.Get(0, agg.MarkBatchSync(ctx, visits...))(b)
		testkit.Get(0, compactor.Fold(ctx, bitpage.AllLanes))(b)
	}

	began := time.Now()
	for ago := historyDays; ago > 0; ago-- {
		visits := visitsOfDay(random, clock.Now().Add(-time.Duration(ago)*oneDay))
		// Minutes, and after 8 days hours, have expired, so marks at coarser times leave the same history.
		unit := time.Hour
		if ago > 8 {
			unit = oneDay
		}
		for i := range visits {
			visits[i].At = visits[i].At.Truncate(unit).Add(unit - time.Minute)
		}
		mark(slices.DeleteFunc(visits, func(visit aggregator.Marks) bool { return visit.At.After(clock.Now()) }))
	}
	b.Logf("history took %v", time.Since(began))

	// A process renews its receipts by the real clock, so here they must not expire.
	receipts := slices.DeleteFunc(embedded.server.Keys(), func(key string) bool { return !strings.Contains(key, ":receipt:") })
	var heaps []string
	for day := 1; day <= 7; day++ {
		const steps = int(oneDay / step)
		visits := visitsOfDay(random, clock.Now())
		for i := range steps {
			for _, key := range receipts {
				embedded.server.SetTTL(key, step+store.ReceiptTTL)
			}
			clock.Advance(step)
			embedded.server.SetTime(clock.Now())
			embedded.pass(step)
			mark(visits[i*dailyUsers/steps : (i+1)*dailyUsers/steps])
		}
		count := testkit.Get(testkit.Get(agg.Matching("tenant:*"))(b).Count(ctx, aggregator.Last(time.Hour)))(b)
		if want := dailyUsers / 24; count.Users < want-50 || count.Users > want+50 || len(count.Warnings) > 0 {
			b.Fatalf("day %d: the last hour has %+v, want about %d users", day, count, want)
		}
		// The least of a few, since a background task may be at work during one.
		heap := math.Inf(1)
		for range 5 {
			time.Sleep(100 * time.Millisecond)
			heap = min(heap, liveHeap()/1e6)
		}
		heaps = append(heaps, fmt.Sprintf("%.1f", heap))
		if day == 1 || day == 7 {
			b.ReportMetric(heap, fmt.Sprintf("heap-day%d-MB", day))
		}
	}
	b.Logf("heap after each day: %s MB, with %d keys; %v so far", strings.Join(heaps, ", "), len(embedded.server.Keys()), time.Since(began))
	b.ReportMetric(timeSave(b, agg, folder).Seconds(), "save-s")
}

func measureSidecar(b *testing.B, dir string) {
	began := time.Now()
	url, stop := runSidecar(b, dir)
	defer stop()
	b.ReportMetric(time.Since(began).Seconds(), "start-s")

	random := rand.New(rand.NewPCG(3, 4))
	post := func(query string, marks int) {
		items := make([]string, marks)
		for i := range items {
			event, id := visitOf(random.IntN(serviceUsers))
			items[i] = fmt.Sprintf(`{"event":%q,"ids":[%q]}`, event, id)
		}
		reply, err := http.Post(url+"/v1/marks"+query, "application/json", strings.NewReader("["+strings.Join(items, ",")+"]"))
		if err != nil {
			b.Fatal(err)
		}
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); reply.StatusCode >= http.StatusMultipleChoices {
			b.Fatalf("marking: %s", text)
		}
	}

	time.Sleep(3 * time.Second) // for the background tasks of a start
	b.ReportMetric(percentOfCore(b, func() { time.Sleep(expiryInterval) }), "idle-cpu-%")

	const seconds = 30
	b.ReportMetric(percentOfCore(b, func() {
		ticks := time.Tick(100 * time.Millisecond)
		for range seconds * 10 {
			<-ticks
			post("", 100)
		}
		post("?sync=true", 1)
	}), "busy-cpu-%")
	busyBytes := bytesOf(b, dir, "*.marks")

	latencies := make([]time.Duration, 500)
	for i := range latencies {
		began := time.Now()
		post("?sync=true", 1)
		latencies[i] = time.Since(began)
	}
	slices.Sort(latencies)
	b.ReportMetric(latencies[len(latencies)/2].Seconds()*1e3, "sync-p50-ms")
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1e3, "sync-p99-ms")

	// At 50,000 a day most marks have a flush to themselves, as these had.
	backup := bytesOf(b, dir, dataFileName)
	saves := float64(oneDay / DefaultSaveInterval)
	quietLog := (bytesOf(b, dir, "*.marks") - busyBytes) / float64(len(latencies)) * dailyUsers
	busyLog := busyBytes / seconds * oneDay.Seconds()
	b.ReportMetric(backup/1e6, "backup-MB")
	b.ReportMetric((quietLog+saves*backup)/1e6, "written-MB/day")
	b.ReportMetric((busyLog+max(saves, busyLog/MaxLogBytes)*backup)/1e6, "busy-written-MB/day")
}

// runSidecar returns once the sidecar listens.
func runSidecar(b *testing.B, dir string) (url string, stop func()) {
	core, logged := observer.New(zap.InfoLevel)
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error, 1)
	go func() {
		done <- Run(ctx, Config{Listen: "127.0.0.1:0", Data: dir, ShutdownTimeout: time.Minute, Log: zap.New(core)})
	}()
	for logged.FilterMessage("listening").Len() == 0 {
		select {
		case err := <-done:
			b.Fatal(err)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return fmt.Sprint("http://", logged.FilterMessage("listening").All()[0].ContextMap()["address"]), func() {
		cancel()
		testkit.Get(0, <-done)(b)
	}
}

// percentOfCore counts the whole process, and so the client too.
func percentOfCore(b *testing.B, work func()) float64 {
	used := func() float64 {
		var usage syscall.Rusage
		testkit.Get(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))(b)
		return float64(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before, began := used(), time.Now()
	work()
	return 100 * (used() - before) / float64(time.Since(began))
}

func bytesOf(b *testing.B, dir, pattern string) (bytes float64) {
	for _, path := range testkit.Get(filepath.Glob(filepath.Join(dir, pattern)))(b) {
		bytes += float64(testkit.Get(os.Stat(path))(b).Size())
	}
	return bytes
}

// liveHeap is for the benchmarks' reports, which need a process to themselves as it is.
func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only ages what pools hold
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
