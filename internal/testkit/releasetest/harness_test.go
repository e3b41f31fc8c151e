package releasetest_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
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
		{Event: "active", At: now, IDs: slices.Concat(testkit.Spaced(1, 2, 1100), []string{"16000000", "ann", "eve"})},
		{Event: "active", At: now.Add(-40 * day), IDs: []string{"0", "13", "old", "eve"}},
		{Event: "active", At: now.Add(-3 * day), IDs: slices.Concat(testkit.Numbers(983_000, 1100), []string{"7", "old", "042"})},
		{Event: "active", At: now.Add(-5 * time.Hour), IDs: slices.Concat(testkit.Spaced(1, 3, 4200), testkit.Names("user-", 0, 100))},
		{Event: "active", At: now.Add(-30 * time.Minute), IDs: []string{"7", "268435455", "268435456", "zoë", "eve"}},
		{Event: "review", At: now.Add(-7 * day), IDs: []string{"7", "13", "ann"}},
		{Event: "review", At: now.Add(-time.Hour), IDs: slices.Concat(testkit.Numbers(0, 200), testkit.Names("user-", 0, 40))},
		{Event: "course:7", At: now.Add(-20 * day), IDs: []string{"16000000", "ann", "only-in-a-course"}},
		{Event: "course:18", At: now.Add(-30 * time.Minute), IDs: []string{"6", "7", "ann"}},
	}
}

// site is a Redis that both a release and today's code can reach.
type site struct {
	t     *testing.T
	flags []string
	redistest.Redis
}

func serverSite(t *testing.T, server *redistest.Server) site {
	return site{t, []string{"--redis", server.URL()}, server}
}

func clusterSite(t *testing.T, cluster *redistest.ClusterGroup) site {
	addrs := cluster.Addrs()
	flags := []string{"--redis-mode", "cluster", "--redis", "redis://" + addrs[0] + "?addr=" + strings.Join(addrs[1:], "&addr=")}
	return site{t, flags, cluster}
}

func sentinelSite(t *testing.T, group *redistest.SentinelGroup) site {
	flags := []string{"--redis-mode", "sentinel", "--redis", "redis://" + group.Sentinel.Addr + "?master_name=" + group.MasterName}
	return site{t, flags, group}
}

func onServerAndCluster(t *testing.T, test func(*testing.T, site)) {
	t.Run("one server", func(t *testing.T) { test(t, serverSite(t, redistest.Real(t))) })
	t.Run("cluster", func(t *testing.T) { test(t, clusterSite(t, redistest.Cluster(t))) })
}

// connectToRead logs in as a user who may not write.
func (s site) connectToRead() redis.UniversalClient {
	const user, password = "reader", "secret"
	var addrs []string
	testkit.Must(s.t, redistest.EachPrimary(s.Connect(), func(node *redis.Client) error {
		addrs = append(addrs, node.Options().Addr)
		return node.ACLSetUser(s.t.Context(), user, "on", ">"+password, "~*",
			"+@read", "+@connection", "+eval", "+evalsha", "+time", "+info", "+cluster|slots", "+cluster|shards").Err()
	}))
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs, Username: user, Password: password})
	s.t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func (s site) wantFormat(want string) {
	s.t.Helper()
	if format, err := s.Connect().HGet(s.t.Context(), metaKey, "format").Result(); format != want {
		s.t.Fatalf("the meta has format %q, %v; want %s", format, err, want)
	}
}

// open names no zone and no retention, so both must come from what is stored.
func open(t *testing.T, rdb redis.UniversalClient, opts ...aggregator.Option) *rig.Process {
	t.Helper()
	return rig.Start(t, rdb, append([]aggregator.Option{aggregator.WithFlushInterval(100 * time.Millisecond)}, opts...)...)
}

// mark returns once a sidecar of any release has the marks in Redis.
func mark(t *testing.T, s *releasetest.Sidecar, batch []aggregator.Marks) {
	t.Helper()
	for _, marks := range batch {
		testkit.Must(t, post(s, "/v1/marks?sync=true", marks))
	}
}

// markPending leaves the marks for the sidecar to deliver.
func markPending(t *testing.T, s *releasetest.Sidecar, batch []aggregator.Marks) {
	t.Helper()
	for _, marks := range batch {
		testkit.Must(t, post(s, "/v1/marks", marks))
	}
}

// post sends users, with their event and their time if those are set.
func post(s *releasetest.Sidecar, path string, marks aggregator.Marks) error {
	body, err := json.Marshal(struct {
		IDs   []string  `json:"ids"`
		Event string    `json:"event,omitempty"`
		At    time.Time `json:"at,omitzero"`
	}{marks.IDs, marks.Event, marks.At.Truncate(time.Second)})
	if err != nil {
		return err
	}
	_, err = s.Request(http.MethodPost, path, body)
	return err
}
