package aggregator_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"go.uber.org/zap"
)

func BenchmarkZ(b *testing.B) {
	for _, kind := range []string{"int", "uuid"} {
		b.Run(kind, func(b *testing.B) {
			s := redistest.Real(b)
			rdb := redis.NewClient(&redis.Options{Addr: s.Client().Options().Addr})
			id := func(n int) string {
				if kind == "int" {
					return fmt.Sprint(n * 33)
				}
				return fmt.Sprintf("%08x-aaaa-bbbb-cccc-%012x", uint32(n)*2654435761, n)
			}
			w := testkit.Get(aggregator.New(rdb, aggregator.WithLogger(zap.NewNop())))(b)
			a := testkit.Get(aggregator.New(rdb, aggregator.WithLogger(zap.NewNop())))(b)
			defer a.Close(ctx)
			defer w.Close(ctx)
			r := rand.New(rand.NewPCG(1, 1))
			var ids []string
			for n := range 300000 {
				ids = append(ids, id(n))
			}
			for m := range 5 {
				var batch []aggregator.Marks
				var all []string
				at := time.Now().Add(-time.Duration(m) * time.Minute)
				for range 6000 {
					n := r.IntN(100000)
					all = append(all, ids[n])
					batch = append(batch, aggregator.Marks{Event: fmt.Sprint("t:", n%3000), At: at, IDs: ids[n : n+1]})
					testkit.Must(b, nil)
				}
				pipe := rdb.Pipeline()
				for _, x := range batch {
					pipe.ZAdd(ctx, x.Event, redis.Z{Score: 1, Member: x.IDs[0]})
					pipe.ZAdd(ctx, "all", redis.Z{Score: 1, Member: x.IDs[0]})
				}
				pipe.Exec(ctx)
				testkit.Must(b, w.MarkBatchSync(ctx, append(batch, aggregator.Marks{At: at, IDs: all})...))
			}
			var events []*aggregator.Event
			for n := range 3000 {
				events = append(events, testkit.Get(a.Event(fmt.Sprint("t:", n)))(b))
			}
			five := aggregator.Last(5 * time.Minute)
			b.Run("zcount", func(b *testing.B) {
				for b.Loop() {
					rdb.ZCount(ctx, "all", "0", "+inf")
				}
			})
			for _, age := range []time.Duration{0, 2 * time.Second} {
				run := func(name string, f func(i int) error) {
					b.Run(fmt.Sprint(name, "-", age), func(b *testing.B) {
						if age > 0 {
							for i := range 3000 {
								f(i)
							}
						}
						b.ReportAllocs()
						rdb.ConfigResetStat(ctx)
						defer func() {
							_, rest, _ := strings.Cut(rdb.Info(ctx, "commandstats").Val(), "cmdstat_evalsha:")
							_, rest, _ = strings.Cut(rest, "usec_per_call=")
							rest, _, _ = strings.Cut(rest, ",")
							v, _ := strconv.ParseFloat(rest, 64)
							b.ReportMetric(v, "script-us")
						}()
						for i := 0; b.Loop(); i++ {
							if err := f(i); err != nil {
								b.Fatal(err)
							}
						}
					})
				}
				run("count", func(int) error { return errorOf(a.CountCached(ctx, five, age)) })
				run("one", func(i int) error { n := r.IntN(150000); return errorOf(a.CheckCached(ctx, five, ids[n:n+1], age)) })
				run("check200", func(i int) error { n := r.IntN(150000); return errorOf(a.CheckCached(ctx, five, ids[n:n+200], age)) })
				run("tcount", func(i int) error { return errorOf(events[i*7%3000].CountCached(ctx, five, age)) })
				run("tlist", func(i int) error { return errorOf(events[i*7%3000].ListCached(ctx, five, aggregator.Paging{}, age)) })
			}
			rdb.FlushAll(ctx)
			s.Breaks(redistest.Registered)
		})
	}
}
