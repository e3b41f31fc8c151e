package aggregator_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// BenchmarkAPollOfTenThousandViews has ten users in each view, and another process that adds one to some before each poll.
func BenchmarkAPollOfTenThousandViews(b *testing.B) {
	const tenants, usersEach = 10_000, 10
	for _, c := range []struct{ name, ids, event, selector string }{
		{"integers", "integers", "tenant:%d", "tenant:%d"},
		{"UUIDs", "UUIDs", "tenant:%d", "tenant:%d"},
		{"patterns", "integers", "tenant:%d:chat", "tenant:%d:*"},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := redistest.Real(b)
			clock, withClock := clockAt(b, "2026-03-20T10:00:00Z")
			_, writersClock := clockAt(b, "2026-03-20T10:00:00Z")
			// The window is far from sliding, and nothing but a jump of the clock starts a poll.
			writer := rig.Start(b, s.Client(), writersClock)
			viewer := rig.Start(b, s.Client(), withClock, aggregator.WithFlushInterval(25*time.Second))
			users := 0
			join := func(some int) {
				for range some {
					users++
					writer.MarkAll(fmt.Sprintf(c.event, users%tenants), idSpellings[c.ids](users))
				}
				testkit.Must(b, writer.Flush(ctx))
			}
			join(tenants * usersEach)

			heapBefore, began := heapInUse(), time.Now()
			views := make([]*aggregator.Live, tenants)
			for tenant := range views {
				views[tenant] = viewer.In(fmt.Sprintf(c.selector, tenant)).Live(aggregator.Last(5 * time.Minute))
			}
			for _, view := range views {
				testkit.Get(ready(view).Count())(b)
			}
			opening := time.Since(began)
			clock.Advance(0)
			heap := heapInUse() - heapBefore

			for _, changed := range []int{0, 100, 1000} {
				b.Run(fmt.Sprint(changed, " change"), func(b *testing.B) {
					for b.Loop() {
						b.StopTimer()
						join(changed)
						b.StartTimer()
						clock.Advance(0)
					}
					b.ReportMetric(float64(opening.Milliseconds()), "ms-to-open")
					b.ReportMetric(float64(heap/tenants), "heap-B/view")
				})
			}
			runtime.KeepAlive(views)
		})
	}
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
