package releasetest_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
)

const (
	generous = time.Minute
	metaKey  = "rollcall:{meta}:state"
	// headerBytes is the size of a packed key's or a sheet's header.
	headerBytes = 12
)

// history makes every kind of page, under names that format 1 can hold.
func history(now time.Time) []aggregator.Marks {
	return []aggregator.Marks{
		// First, while its buckets are open, so that its pages are plain.
		{Event: "active", At: now, IDs: slices.Concat(spaced(1, 2, 1100), []string{"16000000", "ann", "eve"})},
		{Event: "active", At: now.Add(-40 * day), IDs: []string{"0", "13", "old", "eve"}},
		{Event: "active", At: now.Add(-3 * day), IDs: slices.Concat(spaced(983_000, 1, 1100), []string{"7", "old", "042"})},
		{Event: "active", At: now.Add(-5 * time.Hour), IDs: slices.Concat(spaced(1, 3, 4200), names(100))},
		{Event: "active", At: now.Add(-30 * time.Minute), IDs: []string{"7", "268435455", "268435456", "zoë", "eve"}},
		{Event: "review", At: now.Add(-7 * day), IDs: []string{"7", "13", "ann"}},
		{Event: "review", At: now.Add(-time.Hour), IDs: slices.Concat(spaced(0, 1, 200), names(40))},
		{Event: "course:7", At: now.Add(-20 * day), IDs: []string{"16000000", "ann", "only-in-a-course"}},
		{Event: "course:18", At: now.Add(-30 * time.Minute), IDs: []string{"6", "7", "ann"}},
	}
}

// site is a Redis that both a release and today's code can reach.
type site struct {
	t       *testing.T
	flags   []string
	connect func() redis.UniversalClient
}

func serverSite(t *testing.T, server *redistest.Server) site {
	return site{t, []string{"--redis", server.URL()}, func() redis.UniversalClient { return server.Client() }}
}

func clusterSite(t *testing.T, cluster *redistest.ClusterGroup) site {
	addrs := cluster.Addrs()
	flags := []string{"--redis-mode", "cluster", "--redis", "redis://" + addrs[0] + "?addr=" + strings.Join(addrs[1:], "&addr=")}
	return site{t, flags, func() redis.UniversalClient { return cluster.Client() }}
}

func sentinelSite(t *testing.T, group *redistest.SentinelGroup) site {
	flags := []string{"--redis-mode", "sentinel", "--redis", "redis://" + group.Sentinel.Addr + "?master_name=" + group.MasterName}
	return site{t, flags, func() redis.UniversalClient { return group.Client() }}
}

func onServerAndCluster(t *testing.T, test func(*testing.T, site)) {
	t.Run("one server", func(t *testing.T) { test(t, serverSite(t, redistest.Real(t))) })
	t.Run("cluster", func(t *testing.T) { test(t, clusterSite(t, redistest.Cluster(t))) })
}

// eachNode calls do for the server, or for each primary of a cluster, one at a time.
func eachNode(t *testing.T, rdb redis.UniversalClient, do func(*redis.Client) error) {
	t.Helper()
	cluster, isCluster := rdb.(*redis.ClusterClient)
	if !isCluster {
		must(t, do(rdb.(*redis.Client)))
		return
	}
	var mu sync.Mutex
	must(t, cluster.ForEachMaster(t.Context(), func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		return do(node)
	}))
}

// keys returns those that match, in order.
func (s site) keys(pattern string) (all []string) {
	s.t.Helper()
	eachNode(s.t, s.connect(), func(node *redis.Client) error {
		keys, err := node.Keys(s.t.Context(), pattern).Result()
		all = append(all, keys...)
		return err
	})
	slices.Sort(all)
	return all
}

// connectToRead logs in as a user who may not write.
func (s site) connectToRead() redis.UniversalClient {
	const user, password = "reader", "secret"
	var addrs []string
	eachNode(s.t, s.connect(), func(node *redis.Client) error {
		addrs = append(addrs, node.Options().Addr)
		return node.ACLSetUser(s.t.Context(), user, "on", ">"+password, "~*",
			"+@read", "+@connection", "+eval", "+evalsha", "+time", "+info", "+cluster|slots", "+cluster|shards").Err()
	})
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs, Username: user, Password: password})
	s.t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func (s site) wantFormat(want string) {
	s.t.Helper()
	if format, err := s.connect().HGet(s.t.Context(), metaKey, "format").Result(); format != want {
		s.t.Fatalf("the meta has format %q, %v; want %s", format, err, want)
	}
}

// open names no zone and no retention, so both must come from what is stored.
func open(t *testing.T, rdb redis.UniversalClient, opts ...aggregator.Option) *aggregator.Aggregator {
	t.Helper()
	agg, err := aggregator.New(rdb, append([]aggregator.Option{aggregator.WithFlushInterval(100 * time.Millisecond), aggregator.WithLogger(zap.NewNop())}, opts...)...)
	must(t, err)
	t.Cleanup(func() { _ = agg.Close(context.Background()) })
	return agg
}

func mark(s *releasetest.Sidecar, batch []aggregator.Marks, flags ...string) {
	for _, marks := range batch {
		s.Run(markCommand(marks, flags...)...)
	}
}

func markCommand(marks aggregator.Marks, flags ...string) []string {
	return slices.Concat([]string{"mark", "--event", marks.Event, "--at", marks.At.Format(time.RFC3339)}, flags, marks.IDs)
}

func spaced(first, step, count int) (ids []string) {
	for i := range count {
		ids = append(ids, strconv.Itoa(first+i*step))
	}
	return ids
}

func names(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint("user-", i))
	}
	return ids
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
