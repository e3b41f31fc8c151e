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
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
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

// earlyClock has the crowd's process pack each minute before a sidecar would, so that this traffic is not taken for a tab's.
type earlyClock struct{}

func (earlyClock) Now() time.Time { return time.Now().Add(15 * time.Second) }
func (earlyClock) OnJump(func())  {}

// startCrowd fills 30 days and two hours, and then marks at a rate until the benchmark ends. It returns one of the users.
func startCrowd(b *testing.B, redis *redistest.Server, rate int) int {
	agg, err := aggregator.New(redis.Client(), aggregator.WithZone(zoneAtNoon(b)), rig.WithClock(earlyClock{}))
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
	return c.ids[0]
}

// watched is a Redis with a crowd, and a sidecar that reaches it over a link of its own.
type watched struct {
	name  string
	redis *redistest.Server
	link  *slowlink.Link
	url   string
	user  int
	page  *tab
}

func startWatched(b *testing.B, name string, rate int, serve func(redisURL string) string) *watched {
	redis := redistest.Real(b)
	user := startCrowd(b, redis, rate)
	link := testkit.Get(slowlink.Start(redis.Addr, slowlink.Config{}))(b)
	b.Cleanup(link.Close)
	return &watched{name: name, redis: redis, user: user, link: link, url: serve("redis://" + link.Addr())}
}

// cost is Redis's share of a core in percent, and the sidecar's traffic in kB/s.
type cost struct{ cpu, traffic float64 }

// costs measures a whole minute of buckets, the same for all.
func costs(b *testing.B, all []*watched) []cost {
	total := func(w *watched) (sum cost) {
		for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
			sum.cpu += 100 * testkit.Get(strconv.ParseFloat(w.redis.Info(field), 64))(b)
		}
		sum.traffic = float64(w.link.Bytes()) / 1000
		return sum
	}
	each := make([]cost, len(all))
	for i, w := range all {
		each[i] = total(w)
	}
	time.Sleep(time.Minute)
	for i, w := range all {
		after := total(w)
		each[i] = cost{(after.cpu - each[i].cpu) / 60, (after.traffic - each[i].traffic) / 60}
	}
	return each
}

// BenchmarkAnOpenTab reports Redis's load without a tab and with each view, here and on the last release, side by side. Run it with -benchtime 1x.
func BenchmarkAnOpenTab(b *testing.B) {
	const rate = 4000
	all := []*watched{
		startWatched(b, "release", rate, func(redisURL string) string { return releasetest.Serve(b, "--redis", redisURL).URL }),
		startWatched(b, "this", rate, func(redisURL string) string {
			s, _ := sidecarSite(b, sidecar.Config{Redis: sidecar.RedisConfig{URL: redisURL}})
			return s.url
		}),
	}
	time.Sleep(45 * time.Second) // for the history to be packed
	report := func(view string) {
		for i, measured := range costs(b, all) {
			b.ReportMetric(measured.cpu, view+"-"+all[i].name+"-%cpu")
			b.ReportMetric(measured.traffic, view+"-"+all[i].name+"-kB/s")
		}
	}
	report("none")
	for _, w := range all {
		w.page = openTab(b, w.url+"#view=health")
		w.page.run(`window.longest = 0;
			new PerformanceObserver((tasks) => { longest = Math.max(longest, ...tasks.getEntries().map((task) => task.duration)) }).observe({type: "longtask"})`)
	}

	// Trends has the sidecar follow the journal for an hour, so the views that need no journal come first.
	for _, view := range []struct{ name, selector, text string }{
		{"user", "#streak .figure", ".* days?"},
		{"trends", ".heatmap tfoot", "Mean .*"},
		{"now", "#online .figure, #busiest small", "1,000,000 5,001 with users since .*"},
	} {
		for _, w := range all {
			w.page.run(fmt.Sprintf(`location.hash = "user=%d&view=%s"`, w.user, view.name))
			w.page.awaitText(view.selector, view.text)
		}
		time.Sleep(70 * time.Second) // for the cache to fill
		report(view.name)
	}
	for _, w := range all {
		longest := testkit.Get(w.page.value("longest"))(b)
		b.ReportMetric(testkit.Get(strconv.ParseFloat(longest, 64))(b), w.name+"-longest-task-ms")
		w.page.expectQuietConsole()
	}
}
