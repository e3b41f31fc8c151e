package webtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const (
	crowdUsers, crowdSpread    = 1_000_000, 10_000_000
	crowdEvents, usersPerEvent = 5000, 20
)

// crowd is a million users who take turns to be marked, so that all are online, and a few of them in each of many events.
type crowd struct {
	*aggregator.Aggregator
	ids    []int
	events []*aggregator.Event
	turn   int
}

func (c *crowd) mark(tb testing.TB, users int, at time.Time) {
	for range users {
		c.turn++
		id := int64(c.ids[c.turn%len(c.ids)])
		if err := c.MarkAt(id, at); err != nil {
			tb.Error(err)
		}
		if share := crowdUsers / (crowdEvents * usersPerEvent); c.turn%share == 0 && time.Since(at) < 10*time.Minute {
			_ = c.events[c.turn/share%crowdEvents].MarkAt(id, at) // it fails only where the mark above has
		}
	}
}

// startCrowd fills 30 days and two hours, and then marks at a rate until the benchmark ends.
func startCrowd(b *testing.B, redis *redistest.Server, rate int) {
	agg, err := aggregator.New(redis.Client(), aggregator.WithZone(zoneAtNoon(b)))
	testkit.Must(b, err)
	random := rand.New(rand.NewPCG(16, 0))
	c := &crowd{Aggregator: agg}
	for i := range crowdEvents {
		event, err := agg.Event(fmt.Sprint("course:", i))
		testkit.Must(b, err)
		c.events = append(c.events, event)
	}
	for day := 30; day >= 0; day-- {
		c.ids = random.Perm(crowdSpread)[:crowdUsers]
		c.mark(b, min(day, 1)*crowdUsers, time.Now().AddDate(0, 0, -day))
		testkit.Must(b, agg.Flush(b.Context()))
	}
	for minute := time.Now().Add(-2 * time.Hour); minute.Before(time.Now()); minute = minute.Add(time.Minute) {
		c.mark(b, min(60*rate, crowdUsers), minute)
		testkit.Must(b, agg.Flush(b.Context()))
	}
	var marking sync.WaitGroup
	marking.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); b.Context().Err() == nil; {
			c.mark(b, rate/10, <-ticks)
		}
	})
	b.Cleanup(func() {
		marking.Wait()
		testkit.Must(b, agg.Close(context.Background()))
	})
}

// load returns Redis's share of a core in percent, and its traffic in kB/s, over a whole minute of buckets.
func load(b *testing.B, redis *redistest.Server) (cpu, traffic float64) {
	totals := func() (sums [2]float64) {
		for i, field := range []string{"used_cpu_sys", "used_cpu_user", "total_net_input_bytes", "total_net_output_bytes"} {
			value, err := strconv.ParseFloat(redis.Info(field), 64)
			testkit.Must(b, err)
			sums[i/2] += value
		}
		return sums
	}
	before := totals()
	time.Sleep(time.Minute)
	after := totals()
	return (after[0] - before[0]) / 60 * 100, (after[1] - before[1]) / 60 / 1000
}

// BenchmarkAnOpenTab reports what a tab adds to Redis's load, and the page's longest task. Run it with -benchtime 1x.
func BenchmarkAnOpenTab(b *testing.B) {
	for _, rate := range []int{4000, 20_000} {
		b.Run(fmt.Sprint(rate, " marks a second"), func(b *testing.B) {
			redis := redistest.Real(b)
			startCrowd(b, redis, rate)
			s, _ := sidecarSite(b, sidecar.Config{Redis: sidecar.RedisConfig{URL: redis.URL()}})
			time.Sleep(45 * time.Second) // for the history to be packed
			baseCPU, baseTraffic := load(b, redis)
			b.ReportMetric(baseCPU, "no-tab-%cpu")
			b.ReportMetric(baseTraffic, "no-tab-kB/s")
			report := func(name string, settling time.Duration) {
				time.Sleep(settling)
				cpu, traffic := load(b, redis)
				b.ReportMetric(cpu-baseCPU, name+"-%cpu")
				b.ReportMetric(traffic-baseTraffic, name+"-kB/s")
			}

			page := openTab(b, s.url)
			page.run(`window.longest = 0;
				new PerformanceObserver((tasks) => { longest = Math.max(longest, ...tasks.getEntries().map((task) => task.duration)) }).observe({type: "longtask", buffered: true})`)
			page.awaitText("#online .figure, #busiest small", "1,000,000 5,001 with users since .*")
			report("now", 30*time.Second)
			page.setHidden(true)
			report("hidden", 5*time.Second)
			page.setHidden(false)
			page.click("#to-trends")
			page.awaitText(".heatmap tfoot", "Mean .*")
			report("trends", 200*time.Second) // by when the cached results of Now's windows have left the cache
			page.setHidden(true)
			report("hidden-trends", 5*time.Second)
			longest, err := page.value("longest")
			testkit.Must(b, err)
			ms, err := strconv.ParseFloat(longest, 64)
			testkit.Must(b, err)
			b.ReportMetric(ms, "longest-task-ms")
			page.expectQuietConsole()
		})
	}
}
