package aggregator_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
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

// foldNow moves all unfolded marks into sheets.
func foldNow(t testing.TB, rdb redis.UniversalClient, now func() time.Time) {
	t.Helper()
	testkit.Must(t, rig.Compactor(rdb, now).Fold(ctx, bitpage.AllLanes))
}

func clockAt(t testing.TB, text string) (*config.ManualClock, aggregator.Option) {
	t.Helper()
	clock := config.NewManualClock(at(t, text))
	return clock, rig.WithClock(clock)
}

func at(t testing.TB, text string) time.Time {
	t.Helper()
	return testkit.Get(time.Parse(time.RFC3339, text))(t)
}

func zone(t testing.TB, name string) aggregator.Option {
	t.Helper()
	return aggregator.WithZone(testkit.Get(time.LoadLocation(name))(t))
}

func sorted(ids []string) []string { return slices.Sorted(slices.Values(ids)) }

func keysOf[V any](set map[string]V) []string { return slices.Sorted(maps.Keys(set)) }

func bucketKeys(t testing.TB, rdb redis.UniversalClient) []string {
	t.Helper()
	return slices.Concat(redistest.Keys(t, rdb, "*:plain:*"), redistest.Keys(t, rdb, "*:packed:*"), redistest.Keys(t, rdb, "*:sheet:*"))
}

func writesPages(commands []redis.Cmder) bool { return redistest.Touches(commands, "}:scratch") }

func readsPages(commands []redis.Cmder) bool {
	return (redistest.Touches(commands, "}:plain:") || redistest.Touches(commands, "}:sheet:")) && !writesPages(commands)
}

// readsUsers also knows a look at the journal, which is all that a warm query needs.
func readsUsers(commands []redis.Cmder) bool {
	return readsPages(commands) || (redistest.Touches(commands, "}:journal") && redistest.Touches(commands, "}:names") && !writesPages(commands))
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
