package aggregator_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redistest"
)

const benchUsers = 100_000

// lockedBitmap is the obvious way to buffer marks.
type lockedBitmap struct {
	mu     sync.Mutex
	minute int64
	users  *roaring.Bitmap
}

func (l *lockedBitmap) mark(id int64) {
	l.mu.Lock()
	if minute := time.Now().Unix() / 60; minute != l.minute {
		l.minute, l.users = minute, roaring.New()
	}
	l.users.Add(uint32(id))
	l.mu.Unlock()
}

// benchIDs returns distinct IDs spread over 10 million, in random order.
func benchIDs() []int64 {
	random := rand.New(rand.NewPCG(1, 1))
	ids := make([]int64, benchUsers)
	for i, stratum := range random.Perm(benchUsers) {
		ids[i] = int64(stratum*100 + random.IntN(100))
	}
	return ids
}

// perMark times passes over the IDs, and returns nanoseconds per mark.
func perMark(b *testing.B, pass func()) float64 {
	for b.Loop() {
		pass()
	}
	nanos := float64(b.Elapsed().Nanoseconds()) / float64(b.N) / benchUsers
	b.ReportMetric(nanos, "ns/mark")
	return nanos
}

// BenchmarkRepeatMark reports each peer's time as a multiple of rollcall's.
// One op is 100,000 marks.
func BenchmarkRepeatMark(b *testing.B) {
	ids := benchIDs()
	_, clock := clockAt(b, "2026-03-20T10:00:00Z")
	agg := start(b, redistest.Real(b).Client(), clock)
	pass := func() {
		for _, id := range ids {
			_ = agg.Mark(id)
		}
	}
	pass()
	must(b, agg.Flush(ctx))

	var ours float64
	b.Run("rollcall", func(b *testing.B) {
		b.ReportAllocs()
		ours = perMark(b, pass)
	})
	b.Run("rollcall_parallel", func(b *testing.B) {
		var passes atomic.Int64
		b.RunParallel(func(pb *testing.PB) {
			for ; pb.Next(); passes.Add(1) {
				pass()
			}
		})
		b.ReportMetric(ours*float64(passes.Load())*benchUsers/float64(b.Elapsed().Nanoseconds()), "x-throughput")
	})
	b.Run("mutex_now_roaring", func(b *testing.B) {
		var peer lockedBitmap
		b.ReportMetric(perMark(b, func() {
			for _, id := range ids {
				peer.mark(id)
			}
		})/ours, "x-rollcall")
	})
	b.Run("prometheus_counter", func(b *testing.B) {
		counter := prometheus.NewCounter(prometheus.CounterOpts{Name: "marks_total"})
		b.ReportMetric(perMark(b, func() {
			for range ids {
				counter.Inc()
			}
		})/ours, "x-rollcall")
	})
}

// BenchmarkFirstMark marks 100,000 users in a fresh minute, by turns with the
// peer so that both meet the same noise. Flushes, which make no marker wait,
// are outside the timing.
func BenchmarkFirstMark(b *testing.B) {
	ids := benchIDs()
	manual, clock := clockAt(b, "2026-03-20T10:00:00Z")
	agg := start(b, redistest.Real(b).Client(), clock, aggregator.WithKeep(aggregator.Keep{Minutes: time.Minute}))
	var ours, peers time.Duration
	for b.Loop() {
		manual.Advance(time.Minute)
		began := time.Now()
		for _, id := range ids {
			_ = agg.Mark(id)
		}
		ours += time.Since(began)
		must(b, agg.Flush(ctx))

		var peer lockedBitmap
		began = time.Now()
		for _, id := range ids {
			peer.mark(id)
		}
		peers += time.Since(began)
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N)/benchUsers, "ns/mark")
	b.ReportMetric(float64(peers.Nanoseconds())/float64(b.N)/benchUsers, "peer-ns/mark")
	b.ReportMetric(peers.Seconds()/ours.Seconds(), "x-rollcall")
}
