package aggregator_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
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
	agg := rig.Start(b, redistest.Real(b).Client(), clock)
	pass := func() {
		for _, id := range ids {
			_ = agg.Mark(id)
		}
	}
	pass()
	testkit.Must(b, agg.Flush(ctx))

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
	agg := rig.Start(b, redistest.Real(b).Client(), clock, aggregator.WithKeep(aggregator.Keep{Minutes: time.Minute}))
	var ours, peers time.Duration
	for b.Loop() {
		manual.Advance(time.Minute)
		began := time.Now()
		for _, id := range ids {
			_ = agg.Mark(id)
		}
		ours += time.Since(began)
		testkit.Must(b, agg.Flush(ctx))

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

// snowflakes returns distinct IDs of accounts made over a year: the
// millisecond, one of 32 machines, and a sequence number that is mostly low.
func snowflakes() []int64 {
	const start, apart = 400_000_000_000, 365 * 24 * 3600 * 1000 / benchUsers
	random := rand.New(rand.NewPCG(1, 1))
	ids := make([]int64, benchUsers)
	for i := range ids {
		ids[i] = (start+int64(i)*apart+random.Int64N(apart))<<22 | random.Int64N(32)<<12 | random.Int64N(4)
	}
	return ids
}

// idKind marks the users of one kind of ID, once each.
type idKind struct {
	name string
	// Repeats come in another order than first marks, as requests do.
	first, repeat func(*rig.Process)
}

func kindOf[ID any](name string, ids []ID, pass func(*rig.Process, []ID)) idKind {
	shuffled := make([]ID, len(ids))
	for i, from := range rand.New(rand.NewPCG(2, 2)).Perm(len(ids)) {
		shuffled[i] = ids[from]
	}
	return idKind{name, func(agg *rig.Process) { pass(agg, shuffled) }, func(agg *rig.Process) { pass(agg, ids) }}
}

// idKinds has small IDs first.
func idKinds() []idKind {
	numbers := func(agg *rig.Process, ids []int64) {
		for _, id := range ids {
			_ = agg.Mark(id)
		}
	}
	texts := func(agg *rig.Process, ids []string) {
		for _, id := range ids {
			_ = agg.MarkString(id)
		}
	}
	values := func(agg *rig.Process, ids []any) {
		for _, id := range ids {
			_ = agg.MarkValue(id)
		}
	}
	var smallValues, unsigned []any
	var decimals, uuids []string
	for _, id := range benchIDs() {
		smallValues = append(smallValues, uint64(id))
	}
	large, random := snowflakes(), rand.New(rand.NewPCG(3, 3))
	for _, id := range large {
		unsigned, decimals = append(unsigned, uint64(id)|1<<63), append(decimals, strconv.FormatInt(id, 10))
		digits := fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
		uuids = append(uuids, digits[:8]+"-"+digits[8:12]+"-"+digits[12:16]+"-"+digits[16:20]+"-"+digits[20:])
	}
	return []idKind{
		kindOf("small", benchIDs(), numbers), kindOf("int64", large, numbers),
		kindOf("small_value", smallValues, values), kindOf("uint64_value", unsigned, values),
		kindOf("int64_text", decimals, texts), kindOf("uuid", uuids, texts),
	}
}

// BenchmarkRepeatMarkByKind reports each kind of ID's time as a multiple of a
// small ID's. They take turns, so that both meet the same noise.
func BenchmarkRepeatMarkByKind(b *testing.B) {
	kinds := idKinds()
	for _, kind := range kinds {
		b.Run(kind.name, func(b *testing.B) {
			_, clock := clockAt(b, "2026-03-20T10:00:00Z")
			agg, small := rig.Start(b, redistest.Real(b).Client(), clock), kinds[0]
			small.first(agg)
			kind.first(agg)
			testkit.Must(b, agg.Flush(ctx))
			var ours, smalls time.Duration
			for b.Loop() {
				kind.repeat(agg) // each has pushed the other out of the processor's cache
				ours += timeOf(kind.repeat, agg)
				small.repeat(agg)
				smalls += timeOf(small.repeat, agg)
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N)/benchUsers, "ns/mark")
			b.ReportMetric(ours.Seconds()/smalls.Seconds(), "x-small")
		})
	}
}

// BenchmarkFirstMarkByKind marks 100,000 users in a fresh minute.
func BenchmarkFirstMarkByKind(b *testing.B) {
	for _, kind := range idKinds() {
		b.Run(kind.name, func(b *testing.B) {
			manual, clock := clockAt(b, "2026-03-20T10:00:00Z")
			agg := rig.Start(b, redistest.Real(b).Client(), clock, aggregator.WithKeep(aggregator.Keep{Minutes: time.Minute}))
			kind.first(agg) // so that no timed pass runs beside the filling of the dictionary
			var ours time.Duration
			for b.Loop() {
				testkit.Must(b, agg.Flush(ctx))
				manual.Advance(time.Minute)
				ours += timeOf(kind.first, agg)
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N)/benchUsers, "ns/mark")
		})
	}
}

func timeOf(pass func(*rig.Process), agg *rig.Process) time.Duration {
	began := time.Now()
	pass(agg)
	return time.Since(began)
}
