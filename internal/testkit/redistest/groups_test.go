package redistest_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestClusterKeepsAKeyThroughMigrationAndFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	before := cluster.NodeFor("key")
	before.Do("SET", "key", "copied")

	cluster.BeginMigration("key").Finish()
	if cluster.NodeFor("key") == before {
		t.Fatal("the slot has not moved")
	}
	shard := cluster.ShardFor("key")
	shard.AwaitReplica()
	shard.CutReplication()
	shard.Primary.Do("SET", "key", "lost")
	cluster.Failover(shard)
	wantCopied(t, cluster.Client())
}

func TestSentinelFailoverLosesWhatWasNotReplicated(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	group.Primary.Do("SET", "key", "copied")
	group.AwaitReplica()
	group.CutReplication()
	group.Primary.Do("SET", "key", "lost")
	group.Failover()
	wantCopied(t, group.Client())
}

func wantCopied(t *testing.T, client redis.UniversalClient) {
	t.Helper()
	var value string
	redistest.Eventually(t, time.Minute, func() error { return client.Get(t.Context(), "key").Scan(&value) })
	if value != "copied" {
		t.Errorf("the key holds %q, want what the replica had", value)
	}
}
