package aggregator_test

// This file has the benchmarks of flushes and queries on a real Redis. It uses only the
// public API and none of this package's test helpers, so it can be copied into an older commit.

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redisproc"
)

const (
	benchPopulation = 50_000
	benchDays       = 30
	benchEvents     = 2000
)

// BenchmarkFlush times one flush of users whom Redis has seen before. Marking them is not timed.
func BenchmarkFlush(b *testing.B) {
	shapes := []struct {
		name  string
		marks func(*benchNamespace) []aggregator.Marks
	}{
		{"one_busy_event", func(n *benchNamespace) []aggregator.Marks {
			return []aggregator.Marks{{At: time.Now(), IDs: n.draw(10_000)}}
		}},
		{"small_events", func(n *benchNamespace) []aggregator.Marks { return n.smallEvents(2) }},
	}
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			withEachKindOfID(b, func(b *testing.B, n *benchNamespace) {
				agg := n.open(b)
				n.deliver(b, agg, aggregator.Marks{IDs: n.users})
				n.deliver(b, agg, shape.marks(n)...)
				n.measure(b,
					func() error { return agg.MarkBatch(shape.marks(n)...) },
					func() error { return agg.Flush(b.Context()) })
			})
		})
	}
}

// BenchmarkQuery times each query warm, which is after another process has flushed
// 200 users since it was last asked, and cold, which is as the first query of a process.
func BenchmarkQuery(b *testing.B) {
	withEachKindOfID(b, func(b *testing.B, n *benchNamespace) {
		other := n.fillHistory(b)
		for _, query := range benchQueries(b.Context(), n) {
			b.Run(query.name+"/warm", func(b *testing.B) {
				agg := n.open(b)
				if err := query.ask(agg); err != nil {
					b.Fatal(err)
				}
				flushElsewhere := func() error {
					return other.MarkBatchSync(b.Context(), aggregator.Marks{Event: query.event, IDs: n.draw(200)})
				}
				n.measure(b, flushElsewhere, func() error { return query.ask(agg) })
			})
			b.Run(query.name+"/cold", func(b *testing.B) {
				agg := n.open(b)
				restart := func() error {
					err := agg.Close(b.Context())
					agg = n.open(b)
					return err
				}
				n.measure(b, restart, func() error { return query.ask(agg) })
			})
		}
	})
}

// benchQuery is one question to time.
type benchQuery struct {
	name  string
	event string // an event whose marks change the answer
	ask   func(*aggregator.Aggregator) error
}

func benchQueries(ctx context.Context, n *benchNamespace) []benchQuery {
	// The windows have fixed starts, so that they hold the same users however long the run takes.
	minutes := aggregator.Between(time.Now().Add(-5*time.Minute), time.Time{})
	hour := aggregator.Between(time.Now().Add(-time.Hour), time.Time{})
	month := aggregator.Between(time.Now().AddDate(0, 0, 1-benchDays), time.Time{})
	asked := n.draw(200)
	const busy = aggregator.DefaultEvent
	return []benchQuery{
		{"count_hour", busy, func(agg *aggregator.Aggregator) error { return onlyError(agg.Count(ctx, hour)) }},
		{"count_month", busy, func(agg *aggregator.Aggregator) error { return onlyError(agg.Count(ctx, month)) }},
		{"check", busy, func(agg *aggregator.Aggregator) error { return onlyError(agg.Check(ctx, minutes, asked)) }},
		{"list", busy, func(agg *aggregator.Aggregator) error {
			return onlyError(agg.List(ctx, minutes, aggregator.Paging{}))
		}},
		{"last_seen", busy, func(agg *aggregator.Aggregator) error { return onlyError(agg.LastSeen(ctx, month, asked)) }},
		{"counts_of_pattern", "course:0", func(agg *aggregator.Aggregator) error {
			return onlyError(agg.CountEach(ctx, minutes, "course:*"))
		}},
		{"series", busy, func(agg *aggregator.Aggregator) error {
			return onlyError(agg.Series(ctx, month, aggregator.Day))
		}},
		{"frequency", busy, func(agg *aggregator.Aggregator) error {
			return onlyError(agg.Frequency(ctx, month, aggregator.Day))
		}},
		{"lifecycle", busy, func(agg *aggregator.Aggregator) error {
			return onlyError(agg.Lifecycle(ctx, month, aggregator.Day))
		}},
		{"retention", busy, func(agg *aggregator.Aggregator) error {
			return onlyError(agg.Retention(ctx, month, aggregator.RetentionOptions{}))
		}},
	}
}

func onlyError[T any](_ T, err error) error { return err }

// benchNamespace is a redis-server of its own, and the users who are marked on it.
type benchNamespace struct {
	users  []string
	random *rand.Rand
	rdb    *redis.Client // the aggregators' client
	trips  *roundTripCounter
}

// withEachKindOfID runs a sub-benchmark with integer IDs and one with UUIDs, each on an empty server.
func withEachKindOfID(b *testing.B, run func(*testing.B, *benchNamespace)) {
	b.Run("integers", func(b *testing.B) {
		run(b, newBenchNamespace(b, func(user int) string { return strconv.Itoa(user * 40) }))
	})
	b.Run("uuids", func(b *testing.B) {
		run(b, newBenchNamespace(b, func(user int) string {
			sum := sha256.Sum256([]byte(strconv.Itoa(user)))
			return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
		}))
	})
}

func newBenchNamespace(b *testing.B, idOf func(user int) string) *benchNamespace {
	server, err := redisproc.Start(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	n := &benchNamespace{
		random: rand.New(rand.NewPCG(1, 1)),
		rdb:    redis.NewClient(&redis.Options{Addr: server.Addr()}),
		trips:  &roundTripCounter{},
	}
	n.rdb.AddHook(n.trips)
	b.Cleanup(func() {
		_ = n.rdb.Close()
		_ = server.Kill()
	})
	for user := range benchPopulation {
		n.users = append(n.users, idOf(user))
	}
	return n
}

// open returns a new aggregator that has already reached Redis, and flushes only when it is told to.
func (n *benchNamespace) open(b *testing.B) *aggregator.Aggregator {
	agg, err := aggregator.New(n.rdb, aggregator.WithFlushInterval(time.Hour), aggregator.WithLogger(zap.NewNop()))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = agg.Close(context.Background()) })
	if _, err := agg.Settings(b.Context()); err != nil {
		b.Fatal(err)
	}
	return agg
}

func (n *benchNamespace) deliver(b *testing.B, agg *aggregator.Aggregator, marks ...aggregator.Marks) {
	if err := agg.MarkBatchSync(b.Context(), marks...); err != nil {
		b.Fatal(err)
	}
}

// draw picks users at random, so a few of them may repeat.
func (n *benchNamespace) draw(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = n.users[n.random.IntN(len(n.users))]
	}
	return ids
}

// smallEvents returns marks for each small event. They name their time, so that none is skipped as a repeat.
func (n *benchNamespace) smallEvents(usersEach int) []aggregator.Marks {
	marks := make([]aggregator.Marks, benchEvents)
	for i := range marks {
		marks[i] = aggregator.Marks{Event: "course:" + strconv.Itoa(i), At: time.Now(), IDs: n.draw(usersEach)}
	}
	return marks
}

// fillHistory marks a month of days, an hour of minutes and the small events. It returns a process that can mark more.
func (n *benchNamespace) fillHistory(b *testing.B) *aggregator.Aggregator {
	marks := n.smallEvents(10)
	for ago := range benchDays {
		marks = append(marks, aggregator.Marks{At: time.Now().AddDate(0, 0, -ago), IDs: n.draw(10_000)})
	}
	for ago := time.Duration(0); ago < time.Hour; ago += time.Minute {
		marks = append(marks, aggregator.Marks{At: time.Now().Add(-ago), IDs: n.draw(1000)})
	}
	n.deliver(b, n.open(b), marks...)

	// A new process folds and packs a second after its start, and the public API cannot wait for that.
	other := n.open(b)
	time.Sleep(2 * time.Second)
	return other
}

// measure times operation, with an untimed call of prepare before each, and reports what it costs Redis.
// The figures include any background work that falls into an operation, and the commands inside scripts.
func (n *benchNamespace) measure(b *testing.B, prepare, operation func() error) {
	b.ReportAllocs()
	var cpuSeconds, commands, trips float64
	for b.Loop() {
		b.StopTimer()
		if err := prepare(); err != nil {
			b.Fatal(err)
		}
		commands -= n.info(b, "Stats", "total_commands_processed")
		cpuSeconds -= n.info(b, "CPU", "used_cpu_sys", "used_cpu_user")
		trips -= float64(n.trips.count.Load())

		b.StartTimer()
		err := operation()
		b.StopTimer()
		if err != nil {
			b.Fatal(err)
		}

		trips += float64(n.trips.count.Load())
		cpuSeconds += n.info(b, "CPU", "used_cpu_sys", "used_cpu_user")
		const ownCommands = 3 // the INFO calls before this one
		commands += n.info(b, "Stats", "total_commands_processed") - ownCommands
		b.StartTimer()
	}
	b.ReportMetric(cpuSeconds*1e9/float64(b.N), "redis-ns/op")
	b.ReportMetric(commands/float64(b.N), "commands/op")
	b.ReportMetric(trips/float64(b.N), "trips/op")
}

// info returns the sum of some fields in one section of Redis's INFO.
func (n *benchNamespace) info(b *testing.B, section string, fields ...string) float64 {
	info := n.rdb.InfoMap(b.Context(), section)
	var sum float64
	for _, field := range fields {
		value, err := strconv.ParseFloat(info.Item(section, field), 64)
		if err != nil {
			b.Fatalf("INFO has no %s: %v", field, info.Err())
		}
		sum += value
	}
	return sum
}

// roundTripCounter is a go-redis hook that counts single commands and pipelines.
type roundTripCounter struct{ count atomic.Int64 }

func (c *roundTripCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *roundTripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		c.count.Add(1)
		return next(ctx, command)
	}
}

func (c *roundTripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		c.count.Add(1)
		return next(ctx, commands)
	}
}
