package failuretest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// The tests of this file hold the promises about time, under a fake clock that
// a busy machine cannot run down. The others wait generously.
const (
	repairBound = 10 * time.Second
	queryBound  = 5 * time.Second
)

// within fails the test if work takes longer than limit. It is only for fake time.
func within(t *testing.T, limit time.Duration, what string, work func()) {
	t.Helper()
	began := time.Now()
	work()
	if took := time.Since(began); took > limit {
		t.Errorf("%s took %v, want at most %v", what, took, limit)
	}
}

// wantPromptFailures tries, all at once, each kind of call that needs Redis.
func wantPromptFailures(t *testing.T, p *rig.Process, rdb redis.UniversalClient) {
	var callers sync.WaitGroup
	for name, call := range callsThatNeedRedis(t, p, func() redis.UniversalClient { return rdb }) {
		callers.Go(func() {
			within(t, queryBound, name, func() {
				if err := call(); !errors.Is(err, aggregator.ErrUnavailable) {
					t.Errorf("%s: %v, want ErrUnavailable", name, err)
				}
			})
		})
	}
	callers.Wait()
}

func TestAHungRedisHoldsUpNoCallerForLong(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	fake := redistest.UnderFakeTime(t, rdb)
	fake.Run(func(t *testing.T) {
		p := start(t, rdb, eagerly)
		p.Deliver(active, "1", "ann")
		fake.Hang(nil)
		time.Sleep(time.Second) // until the flusher hangs too
		within(t, 0, "marking", func() { p.MarkAll(active, "2", "bob") })
		wantPromptFailures(t, p, rdb)

		const deadline = 200 * time.Millisecond
		for _, call := range []func(context.Context) error{
			func(ctx context.Context) error { _, err := p.Count(ctx, today); return err },
			p.Close,
		} {
			limited, cancel := context.WithTimeout(ctx, deadline)
			within(t, deadline, "a call with a deadline", func() {
				if err := call(limited); !errors.Is(err, aggregator.ErrUnavailable) {
					t.Errorf("a call with a deadline: %v, want ErrUnavailable", err)
				}
			})
			cancel()
		}
	})
}

func TestAnOutageFailsCallsAndIsCaughtUpPromptly(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	fake := redistest.UnderFakeTime(t, rdb)
	fake.Run(func(t *testing.T) {
		fake.Refuse()
		p := start(t, rdb)
		p.MarkAll(active, "1", "ann")
		wantPromptFailures(t, p, rdb)
		time.Sleep(time.Minute) // so that the pauses between tries are at their longest
		fake.Heal()
		time.Sleep(repairBound)
		testkit.Must(t, holds(start(t, rdb), active, "1", "ann"))
	})
}

func TestLostWritesAreRepairedWithinTenSeconds(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, loss := range map[string][]any{
		"an empty restart": {"FLUSHALL"},
		"a failover":       {"DEBUG", "RELOAD", "NOSAVE"},
		"an empty shard":   {"EVAL", "return redis.call('DEL', unpack(redis.call('KEYS', '*{i0}*')))", 0},
		"an empty meta":    {"EVAL", "return redis.call('DEL', unpack(redis.call('KEYS', '*{meta}*')))", 0},
	} {
		for _, outage := range []time.Duration{0, 30 * time.Second} {
			t.Run(fmt.Sprint(name, " after an outage of ", outage), func(t *testing.T) {
				t.Parallel()
				rdb := redistest.Real(t, "--enable-debug-command", "local").Client()
				fake := redistest.UnderFakeTime(t, rdb)
				fake.Run(func(t *testing.T) {
					p := start(t, rdb, onDemand) // which polls least, and has no new mark to show it the loss
					p.Deliver(active, "1", "ann")
					testkit.Must(t, rdb.Save(ctx).Err())
					p.Deliver(active, "2", "bob")
					time.Sleep(1100 * time.Millisecond) // just past its first look at the lanes
					testkit.Must(t, rdb.Do(ctx, loss...).Err())
					fake.Refuse()
					time.Sleep(outage)
					fake.Heal()
					time.Sleep(repairBound)
					testkit.Must(t, reportsRepair(p))
					testkit.Must(t, holds(start(t, rdb), active, "1", "ann", "2", "bob"))
				})
			})
		}
	}
}

func TestAHungShardHoldsUpNeitherQueriesNorOtherShardsForLong(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	out, rdb := dataShard(t, cluster), cluster.Client()
	var hungLanes, reachable []string
	for page, id := range sparseInEveryLane(1) {
		if lane := fmt.Sprint("i", page); cluster.ShardFor(laneKey(lane, "state")) == out {
			hungLanes = append(hungLanes, laneKey(lane, ""))
		} else {
			reachable = append(reachable, id)
		}
	}
	fake := redistest.UnderFakeTime(t, rdb)
	fake.Run(func(t *testing.T) {
		p := start(t, rdb)
		p.Deliver(active, sparseInEveryLane(0)...)
		fake.Hang(func(command redis.Cmder) bool {
			return slices.ContainsFunc(hungLanes, func(lane string) bool { return namesKeys(command, lane) })
		})
		within(t, queryBound, "a query", func() { wantUnavailable(t, p) })
		within(t, queryBound, "a new process's query", func() { wantUnavailable(t, start(t, rdb)) })
		before := p.Stats().DeliveredMarks
		p.MarkAll(active, sparseInEveryLane(1)...)
		time.Sleep(20 * time.Second)
		if delivered := p.Stats().DeliveredMarks - before; delivered != uint64(len(reachable)) {
			t.Errorf("%d marks were delivered, want the %d for the other shards", delivered, len(reachable))
		}
	})
}
