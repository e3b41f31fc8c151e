package main

import (
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// expectFollowsFailover checks that marks from before and after a failover reach a process started later.
func expectFollowsFailover(t *testing.T, failOver func(), args ...string) {
	t.Helper()
	args = append(args, "--flush-interval", "100ms", "--log-level", "debug")
	s := serve(t, args...)
	s.expect("accepted 3", "mark", "1", "2000000", "u-3", "--sync")
	failOver()
	s.await("accepted 1", "mark", "5000000", "--sync")
	serve(t, args...).await("1 2000000 5000000 u-3", "list")
	if strings.Contains(s.log(), "s3cret") {
		t.Errorf("a password is in the log: %s", s.log())
	}
}

func addUser(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, server := range servers {
		if err := server.Do("ACL", "SETUSER", "tracker", "on", ">s3cret", "~*", "&*", "+@all").Err(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestClusterMode(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	for _, shard := range cluster.Shards {
		addUser(t, shard.Primary, shard.Replica)
	}
	expectFollowsFailover(t, func() {
		for _, shard := range cluster.Shards {
			shard.AwaitReplica()
			cluster.Failover(shard)
		}
		// A dead node sends no redirect, so the client must look for itself.
		for _, shard := range cluster.Shards {
			shard.Replica.Kill()
		}
	}, "--redis-mode", "cluster", "--redis", "redis://tracker:s3cret@"+cluster.Addrs()[0]+"?addr="+strings.Join(cluster.Addrs()[1:], "&addr="))
}

func TestSentinelMode(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	addUser(t, group.Primary, group.Replica)
	expectFollowsFailover(t, func() {
		group.AwaitReplica()
		group.Failover()
	}, "--redis-mode", "sentinel", "--redis", group.Sentinel.URL()+"?username=tracker&password=s3cret&master_name="+group.MasterName)
}
