package failuretest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	generous = 60 * time.Second

	active = aggregator.DefaultEvent
)

var (
	ctx = context.Background()

	// opening is where every test's clock starts, so that key names are known.
	opening = time.Date(2026, 1, 2, 12, 10, 0, 0, time.UTC)
	today   = aggregator.Period("today")
	// tiers cover the same marks, from minute, hour and day buckets.
	tiers = []aggregator.Window{
		aggregator.Between(opening, opening.Add(30*time.Minute)),
		aggregator.Between(opening.Truncate(time.Hour), opening.Truncate(time.Hour).Add(time.Hour)),
		today,
	}

	// onDemand makes a process flush only when it is told to, or to repair.
	onDemand = aggregator.WithFlushInterval(time.Hour)
)

func laneKey(lane, name string) string { return "rollcall:{" + lane + "}:" + name }

// start returns a process whose clock stands at the opening, and which flushes each second as an app's does.
func start(t *testing.T, rdb redis.UniversalClient, opts ...aggregator.Option) *rig.Process {
	t.Helper()
	defaults := []aggregator.Option{rig.WithClock(config.NewManualClock(opening)), aggregator.WithFlushInterval(time.Second)}
	return rig.Start(t, rdb, append(defaults, opts...)...)
}

// awaitFailedFlushes returns after so many more of them.
func awaitFailedFlushes(t *testing.T, p *rig.Process, more uint64) {
	t.Helper()
	awaitGrowth(t, "failed flushes", more, func() uint64 { return p.Stats().FailedFlushes })
}

// holds says why an event's users are not exactly these in every tier, or returns nil.
func holds(p *rig.Process, event string, want ...string) error {
	for tier, window := range tiers {
		ids, err := p.Users(ctx, event, window)
		if err != nil {
			return err
		}
		if err := testkit.SameUsers(ids, want); err != nil {
			return fmt.Errorf("%s in tier %d has %w", event, tier, err)
		}
	}
	return nil
}

// holdsBeside is holds while a lane is out in which the event has no user. Any
// lane that has sheets may have some, so only a question about given users can do without it.
func holdsBeside(p *rig.Process, event string, want ...string) error {
	err := holds(p, event, want...)
	if !errors.Is(err, aggregator.ErrUnavailable) {
		return err
	}
	handle, err := p.Event(event)
	if err != nil {
		return err
	}
	for tier, window := range tiers {
		presence, err := handle.Check(ctx, window, want)
		if err != nil {
			return err
		}
		if missing := slices.DeleteFunc(slices.Clone(want), func(id string) bool { return presence.Active[id] }); len(missing) > 0 {
			return fmt.Errorf("%s in tier %d lacks %s", event, tier, testkit.Some(missing))
		}
	}
	return nil
}

func awaitUsers(t *testing.T, p *rig.Process, event string, want ...string) {
	t.Helper()
	redistest.Eventually(t, generous, func() error { return holds(p, event, want...) })
}

func wantUnavailable(t *testing.T, p *rig.Process) {
	t.Helper()
	if count, err := p.Count(ctx, today); !errors.Is(err, aggregator.ErrUnavailable) {
		t.Fatalf("count = %d, %v; want ErrUnavailable", count.Users, err)
	}
}

func warnsOfLoss(t *testing.T, p *rig.Process, window aggregator.Window) bool {
	t.Helper()
	var count aggregator.Count
	redistest.Eventually(t, generous, func() (err error) {
		count, err = p.Count(ctx, window)
		return err
	})
	return slices.ContainsFunc(count.Warnings, func(w aggregator.Warning) bool { return w.Code == "data_lost" })
}

// reportsRepair says why a repair has not been both counted and logged, or returns nil.
func reportsRepair(p *rig.Process) error {
	if counted, logged := p.Stats().Repairs, len(p.Logged("may have lost acknowledged writes")); counted == 0 || counted != uint64(logged) {
		return fmt.Errorf("%d repairs were counted and %d logged", counted, logged)
	}
	return nil
}

func awaitRepair(t *testing.T, p *rig.Process) {
	t.Helper()
	redistest.Eventually(t, generous, func() error { return reportsRepair(p) })
}

func awaitGrowth(t *testing.T, what string, more uint64, read func() uint64) {
	t.Helper()
	before := read()
	redistest.Eventually(t, generous, func() error {
		if grown := read() - before; grown < more {
			return fmt.Errorf("%d more %s, want %d", grown, what, more)
		}
		return nil
	})
}

func keysLike(t *testing.T, server *redistest.Server, pattern string) []string {
	t.Helper()
	keys, err := server.Do("KEYS", pattern).StringSlice()
	testkit.Must(t, err)
	return keys
}

// refusals returns how often a server has answered with an error code.
func refusals(server *redistest.Server, code string) (count uint64) {
	_, _ = fmt.Sscanf(server.Info("errorstat_"+code), "count=%d", &count) // absent until the first
	return count
}

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, so the number of cores is the wrong
	// default. The command line is parsed later, and still wins.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
