package releasetest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/releasetest"
)

const generous = 2 * time.Minute

// site is a Redis that both the release and today's code can reach.
type site struct {
	t       *testing.T
	flags   []string
	connect func() redis.UniversalClient
}

func oneServer(t *testing.T) site {
	releasetest.Binary(t) // which may take minutes, before any clock is read
	server := redistest.Real(t)
	return site{t, []string{"--redis", server.URL()}, func() redis.UniversalClient { return server.Client() }}
}

func onEachSite(t *testing.T, test func(*testing.T, site)) {
	t.Run("one server", func(t *testing.T) { test(t, oneServer(t)) })
	t.Run("cluster", func(t *testing.T) {
		releasetest.Binary(t)
		cluster := redistest.Cluster(t)
		addrs := cluster.Addrs()
		flags := []string{"--redis-mode", "cluster", "--redis", "redis://" + addrs[0] + "?addr=" + strings.Join(addrs[1:], "&addr=")}
		test(t, site{t, flags, func() redis.UniversalClient { return cluster.Client() }})
	})
}

func (s site) release() *releasetest.Sidecar {
	return releasetest.Serve(s.t, slices.Concat(s.flags, []string{"--zone", zoneName, "--keep-days", "60d", "--flush-interval", "100ms"})...)
}

func (s site) today() *aggregator.Aggregator {
	return open(s.t, s.connect(), aggregator.WithFlushInterval(100*time.Millisecond))
}

func (s site) wantFormat(want int) {
	s.t.Helper()
	if settings, err := open(s.t, s.connect()).Settings(s.t.Context()); err != nil || settings.Format != want {
		s.t.Fatalf("settings = %+v, %v; want format %d", settings, err, want)
	}
}

// keys returns those of all servers that match.
func (s site) keys(pattern string) []string {
	rdb := s.connect()
	cluster, isCluster := rdb.(*redis.ClusterClient)
	if !isCluster {
		keys, err := rdb.Keys(s.t.Context(), pattern).Result()
		must(s.t, err)
		return keys
	}
	var mu sync.Mutex
	var all []string
	must(s.t, cluster.ForEachMaster(s.t.Context(), func(ctx context.Context, node *redis.Client) error {
		keys, err := node.Keys(ctx, pattern).Result()
		mu.Lock()
		defer mu.Unlock()
		all = append(all, keys...)
		return err
	}))
	return all
}

// actor is a process of either version.
type actor struct {
	mark, markSync func(aggregator.Marks) error
	forget         func(id string) error
}

func releasedActor(s *releasetest.Sidecar) actor {
	return actor{
		func(marks aggregator.Marks) error { return s.Try(markCommand(marks)...) },
		func(marks aggregator.Marks) error { return s.Try(markCommand(marks, "--sync")...) },
		func(id string) error { return s.Try("forget", id) },
	}
}

func todaysActor(t *testing.T, agg *aggregator.Aggregator) actor {
	return actor{
		func(marks aggregator.Marks) error { return agg.MarkBatch(marks) },
		func(marks aggregator.Marks) error { return agg.MarkBatchSync(t.Context(), marks) },
		func(id string) error { return agg.Forget(t.Context(), id) },
	}
}

// load is actors that mark, back-fill and erase all the time.
type load struct {
	t      *testing.T
	began  time.Time
	rounds []atomic.Int64 // by actor
	// stop returns once each actor has finished its round.
	stop func()

	mu     sync.Mutex
	marks  []aggregator.Marks
	erased []string
}

// startLoad takes what the namespace holds already.
func startLoad(t *testing.T, began time.Time, old []aggregator.Marks, actors ...actor) *load {
	l := &load{t: t, began: began, rounds: make([]atomic.Int64, len(actors)), marks: slices.Clone(old)}
	var stopped atomic.Bool
	var running sync.WaitGroup
	for i, a := range actors {
		running.Go(func() {
			for ; !stopped.Load(); l.rounds[i].Add(1) {
				if err := l.round(int(l.rounds[i].Load())*len(actors)+i, a, actors[(i+1)%len(actors)]); err != nil {
					t.Errorf("actor %d: %v", i, err)
					return
				}
			}
		})
	}
	l.stop = func() { stopped.Store(true); running.Wait() }
	t.Cleanup(l.stop)
	return l
}

// round marks users who are new, so that no later mark makes up for a lost one. It erases
// one whom another process may not have delivered yet, and one of the history.
func (l *load) round(n int, own, other actor) error {
	few := func(kind int) []string {
		id := 3*n + kind
		return []string{strconv.Itoa(100_000 + id), strconv.Itoa((2+n%5)*bitpage.Bits - 1 - id), fmt.Sprint("new-", id)}
	}
	victim := []string{strconv.Itoa(200_000 + n), fmt.Sprint("victim-", n)}[n/len(l.rounds)%2]
	veteran := []string{strconv.Itoa(1 + 6*n), fmt.Sprint("user-", n)}[n%2]
	past := l.began.Add(-[]time.Duration{30 * time.Minute, 5 * time.Hour, 3 * day}[n/len(l.rounds)%3])
	live := aggregator.Marks{Event: "active", At: time.Now(), IDs: few(0)}
	small := aggregator.Marks{Event: "review", At: time.Now(), IDs: few(1)}
	late := aggregator.Marks{Event: []string{"active", "review"}[n%2], At: past, IDs: few(2)}
	if n%7 == 3 { // a busy page
		busy := []*aggregator.Marks{&small, &late}[n/7%2]
		busy.IDs = append(busy.IDs, spaced(8*bitpage.Bits+n*1100, 1, 1100)...)
	}
	doomed := aggregator.Marks{Event: "review", At: []time.Time{time.Now(), past}[n%2], IDs: []string{victim}}

	l.mu.Lock()
	l.marks, l.erased = append(l.marks, live, small, late, doomed), append(l.erased, victim, veteran)
	l.mu.Unlock()
	return errors.Join(own.mark(live), own.mark(small), other.mark(doomed), own.forget(victim), own.markSync(late), own.forget(veteran))
}

// awaitRounds returns once each actor has finished so many more.
func (l *load) awaitRounds(more int64) {
	l.t.Helper()
	goals := make([]int64, len(l.rounds))
	for i := range goals {
		goals[i] = l.rounds[i].Load() + more
	}
	redistest.Eventually(l.t, generous, func() error {
		for i, goal := range goals {
			if l.rounds[i].Load() < goal && !l.t.Failed() {
				return fmt.Errorf("actor %d is behind", i)
			}
		}
		return nil
	})
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// finish stops the load, and returns what it has left.
func (l *load) finish() oracle {
	l.stop()
	return newOracle(l.t, time.Now(), l.marks, l.erased)
}
