package sidecar

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
)

// history is a store's contents: on each day, each event has daily of its own users.
type history struct {
	events, users, daily, days int
	uuids                      bool
}

// BenchmarkDataSizes measures what --data costs at several sizes. Run it with -benchtime 1x.
func BenchmarkDataSizes(b *testing.B) {
	for _, h := range []history{
		{1, 100_000, 10_000, 400, false},
		{1, 1_000_000, 100_000, 400, false},
		{1, 10_000, 1_000, 400, true},
		{1, 100_000, 10_000, 400, true},
		{200, 20, 4, 60, true},
		{2000, 20, 4, 60, true},
	} {
		b.Run(fmt.Sprintf("events=%d,users=%d,days=%d,uuids=%v", h.events, h.events*h.users, h.days, h.uuids), func(b *testing.B) {
			folder, err := openDataFolder(b.TempDir())
			if err != nil {
				b.Fatal(err)
			}
			defer folder.close()
			withEmbedded(b, func(rdb redis.UniversalClient) { load(b, folder, rdb) }, func(agg *aggregator.Aggregator) {
				h.mark(b, agg)
				timeSave(b, agg, folder)
			})
			for b.Loop() {
				measureRestart(b, folder)
			}
		})
	}
}

func measureRestart(b *testing.B, folder *dataFolder) {
	before := liveHeap()
	withEmbedded(b, func(rdb redis.UniversalClient) {
		began := time.Now()
		load(b, folder, rdb)
		b.ReportMetric(time.Since(began).Seconds(), "load-s")
		b.ReportMetric((liveHeap()-before)/1e6, "heap-MB")
	}, func(agg *aggregator.Aggregator) {
		b.ReportMetric(timeSave(b, agg, folder).Seconds(), "save-s")
	})
	info, err := os.Stat(folder.path)
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(info.Size())/1e6, "file-MB")
}

func load(b *testing.B, folder *dataFolder, rdb redis.UniversalClient, options ...aggregator.Option) []aggregator.Option {
	options, err := folder.load(b.Context(), rdb, options, zap.NewNop())
	if err != nil {
		b.Fatal(err)
	}
	return options
}

func withEmbedded(b *testing.B, prepare func(redis.UniversalClient), use func(*aggregator.Aggregator)) {
	rdb, closeRedis, err := openRedis(RedisConfig{})
	if err != nil {
		b.Fatal(err)
	}
	defer closeRedis()
	prepare(rdb)
	agg, err := aggregator.New(rdb)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = agg.Close(context.Background()) }()
	use(agg)
}

func timeSave(b *testing.B, agg *aggregator.Aggregator, folder *dataFolder) time.Duration {
	began := time.Now()
	if err := startSaver(agg, folder, time.Hour, zap.NewNop()).close(b.Context()); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

func (h history) mark(b *testing.B, agg *aggregator.Aggregator) {
	random := rand.New(rand.NewPCG(1, 2))
	for day := range h.days {
		batch := make([]aggregator.Marks, h.events)
		for event := range batch {
			batch[event] = aggregator.Marks{Event: fmt.Sprintf("tenant:%d", event), At: time.Now().Add(-time.Duration(day) * 24 * time.Hour)}
			for range h.daily {
				batch[event].IDs = append(batch[event].IDs, h.id(event*h.users+random.IntN(h.users)))
			}
		}
		if err := agg.MarkBatchSync(b.Context(), batch...); err != nil {
			b.Fatal(err)
		}
	}
}

func (h history) id(user int) string {
	if h.uuids {
		return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(user)*2654435761, user)
	}
	return strconv.Itoa(user)
}
