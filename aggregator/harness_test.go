package aggregator_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		// A closed go-redis client takes a moment to stop redialling.
		goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

var (
	ctx      = context.Background()
	twoHours = aggregator.Last(2 * time.Hour)
	allKept  = aggregator.Period("all")
)

const day = 24 * time.Hour

// start returns an aggregator that logs nothing and flushes only when told to, unless opts say otherwise.
func start(t testing.TB, rdb redis.UniversalClient, opts ...aggregator.Option) *aggregator.Aggregator {
	t.Helper()
	agg, err := aggregator.New(rdb, append([]aggregator.Option{aggregator.WithFlushInterval(time.Hour), aggregator.WithLogger(zap.NewNop())}, opts...)...)
	must(t, err)
	t.Cleanup(func() { kill(agg) })
	return agg
}

// foldNow moves all unfolded marks into sheets.
func foldNow(t testing.TB, rdb redis.UniversalClient, now func() time.Time) {
	t.Helper()
	must(t, packer(rdb, now).Fold(ctx, bitpage.AllLanes))
}

// kill stops an aggregator without its final flush.
func kill(agg *aggregator.Aggregator) {
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_ = agg.Close(cancelled)
}

func clockAt(t testing.TB, text string) (*config.ManualClock, aggregator.Option) {
	t.Helper()
	clock := config.NewManualClock(at(t, text))
	return clock, func(c *config.Config) { c.Clock = clock }
}

func at(t testing.TB, text string) time.Time {
	t.Helper()
	return got(time.Parse(time.RFC3339, text))(t)
}

func zone(t testing.TB, name string) aggregator.Option {
	t.Helper()
	return aggregator.WithZone(got(time.LoadLocation(name))(t))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// got unwraps a call's result: got(f())(t).
func got[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func wantError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("error = %v, want one of kind %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not mention %q", err, word)
		}
	}
}

type querier interface {
	Active(context.Context, aggregator.Window) (*aggregator.Set, error)
	Count(context.Context, aggregator.Window) (aggregator.Count, error)
}

func idsOf(set *aggregator.Set) ([]string, error) {
	var ids []string
	for id, err := range set.IDs(ctx) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// wantUsers checks the list, in any order, and the count.
func wantUsers(t testing.TB, q querier, window aggregator.Window, want ...string) {
	t.Helper()
	ids := got(idsOf(got(q.Active(ctx, window))(t)))(t)
	if !slices.Equal(sorted(ids), sorted(want)) {
		t.Fatalf("%d users %.12q, want %d users %.12q", len(ids), head(sorted(ids)), len(want), head(sorted(want)))
	}
	if count := got(q.Count(ctx, window))(t); count.Users != len(want) {
		t.Fatalf("count = %d, want %d", count.Users, len(want))
	}
}

func sorted(ids []string) []string { return slices.Sorted(slices.Values(ids)) }

func head(ids []string) []string { return ids[:min(len(ids), 20)] }

func keysOf[V any](set map[string]V) []string { return slices.Sorted(maps.Keys(set)) }

// spaced returns count small IDs, step apart.
func spaced(first, step, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.Itoa(first + i*step)
	}
	return ids
}

func markAll(t testing.TB, agg *aggregator.Aggregator, ids ...string) {
	t.Helper()
	must(t, agg.MarkBatch(aggregator.Marks{IDs: ids}))
}

func redisKeys(t testing.TB, rdb *redis.Client, pattern string) []string {
	t.Helper()
	return sorted(got(rdb.Keys(ctx, pattern).Result())(t))
}

func bucketKeys(t testing.TB, rdb *redis.Client) []string {
	t.Helper()
	return slices.Concat(redisKeys(t, rdb, "*:plain:*"), redisKeys(t, rdb, "*:packed:*"), redisKeys(t, rdb, "*:sheet:*"))
}

func wantTTLsOnBuckets(t testing.TB, rdb *redis.Client) {
	t.Helper()
	for _, key := range slices.Concat(bucketKeys(t, rdb), redisKeys(t, rdb, "*}:journal")) {
		if ttl := rdb.TTL(ctx, key).Val(); ttl == -1 {
			t.Errorf("%s has no TTL", key)
		}
	}
}

// interceptor stands between a client and Redis, pipeline by pipeline.
type interceptor struct {
	around atomic.Pointer[func(commands []redis.Cmder, send func() error) error]
}

func intercept(rdb redis.UniversalClient) *interceptor {
	hook := &interceptor{}
	rdb.AddHook(hook)
	return hook
}

func (i *interceptor) set(around func(commands []redis.Cmder, send func() error) error) {
	i.around.Store(&around)
}

func (i *interceptor) clear() { i.around.Store(nil) }

func (i *interceptor) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (i *interceptor) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (i *interceptor) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		around := i.around.Load()
		if around == nil {
			return next(ctx, commands)
		}
		return (*around)(commands, func() error { return next(ctx, commands) })
	}
}

var errCut = errors.New("connection cut")

func cut(commands []redis.Cmder) error {
	for _, command := range commands {
		command.SetErr(errCut)
	}
	return errCut
}

// touches reports whether a pipeline names a key with the given part.
func touches(commands []redis.Cmder, part string) bool {
	return slices.ContainsFunc(commands, func(command redis.Cmder) bool {
		return slices.ContainsFunc(command.Args()[min(3, len(command.Args())):], func(arg any) bool {
			text, _ := arg.(string)
			return strings.Contains(text, part)
		})
	})
}

func writesPages(commands []redis.Cmder) bool { return touches(commands, "}:scratch") }

func readsPages(commands []redis.Cmder) bool {
	return (touches(commands, "}:plain:") || touches(commands, "}:sheet:")) && !writesPages(commands)
}

// readsUsers also knows a look at the journal, which is all that a warm query needs.
func readsUsers(commands []redis.Cmder) bool {
	return readsPages(commands) || (touches(commands, "}:journal") && touches(commands, "}:names") && !writesPages(commands))
}

func atLeast[N int | int64 | uint64](have, want N) error {
	if have < want {
		return fmt.Errorf("have %d, want at least %d", have, want)
	}
	return nil
}

func wantEqual[K, V comparable](t testing.TB, have, want map[K]V) {
	t.Helper()
	if !maps.Equal(have, want) {
		t.Fatalf("have %v, want %v", have, want)
	}
}
