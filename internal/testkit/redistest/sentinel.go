package redistest

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redisproc"
)

// SentinelGroup is a primary, its replica and the one Sentinel that watches
// them. Like a Server's, its methods are for the test's goroutine.
type SentinelGroup struct {
	Shard
	Sentinel   *Server
	MasterName string
}

// Sentinel starts a group and returns once it is able to fail over.
func Sentinel(t testing.TB) *SentinelGroup {
	t.Helper()
	Slow(t)
	g := &SentinelGroup{Shard: Shard{Real(t, replicationArgs...), Real(t, replicationArgs...)}, MasterName: "main"}
	host, port := g.Primary.hostPort()
	g.Replica.Do("REPLICAOF", host, port)
	// Sentinel asks the primary for its replicas at once, and then only every 10 s.
	g.AwaitReplica()

	g.Sentinel = launch(t, redisproc.StartSentinel)
	g.Sentinel.Do("SENTINEL", "CONFIG", "SET", "announce-ip", host)
	g.Sentinel.Do("SENTINEL", "MONITOR", g.MasterName, host, port, 1)
	// Any shorter, and a busy machine would cause failovers of its own.
	g.Sentinel.Do("SENTINEL", "SET", g.MasterName, "down-after-milliseconds", 3000, "failover-timeout", 10000)
	watcher := g.watcher()
	defer watcher.Close()
	Eventually(t, settleTimeout, func() error {
		replicas, err := watcher.Replicas(context.Background(), g.MasterName).Result()
		if err == nil && (len(replicas) != 1 || replicas[0]["master-link-status"] != "ok") {
			return fmt.Errorf("the Sentinel knows the replicas %v", replicas)
		}
		return err
	})
	return g
}

// Addrs returns the addresses of the Sentinels.
func (g *SentinelGroup) Addrs() []string { return []string{g.Sentinel.Addr} }

// Client returns a new client that follows the primary, and is closed when the test ends.
func (g *SentinelGroup) Client() *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: g.MasterName, SentinelAddrs: g.Addrs()})
	closeWith(g.Sentinel.t, client)
	return client
}

// Failover has the Sentinel promote the replica, and returns once it names
// that as the primary. A former primary that still runs goes on taking writes
// until the Sentinel demotes it, about ten seconds later.
func (g *SentinelGroup) Failover() {
	t := g.Sentinel.t
	t.Helper()
	watcher, ctx := g.watcher(), context.Background()
	defer watcher.Close()
	_, promoted := g.Replica.hostPort()
	Eventually(t, settleTimeout, func() error {
		primary, err := watcher.Master(ctx, g.MasterName).Result()
		if err == nil && primary["port"] != promoted {
			// Asking again is refused while a failover is under way, and restarts one that was aborted.
			return fmt.Errorf("the primary is still on port %s: %v", primary["port"], watcher.Failover(ctx, g.MasterName))
		}
		return err
	})
	g.swap()
}

func (g *SentinelGroup) watcher() *redis.SentinelClient {
	return redis.NewSentinelClient(&redis.Options{Addr: g.Sentinel.Addr, MaintNotificationsConfig: noNotifications()})
}
