package failuretest

import (
	"testing"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestAReadOnlyClientsGetsGoToThePrimary(t *testing.T) {
	t.Parallel()
	const key = "not rollcall's"
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	shard := cluster.ShardFor(key)
	shard.AwaitReplica()
	rdb := cluster.Client(readOnly)
	testkit.Must(t, rdb.Set(ctx, key, "old", 0).Err())
	shard.AwaitReplica()
	shard.CutReplication()
	testkit.Must(t, rdb.Set(ctx, key, "new", 0).Err())
	if got := rdb.Get(ctx, key).Val(); got != "old" {
		t.Fatalf("the client's own GET gave %q, so it does not ask the replica", got)
	}

	var got string
	err := redisrun.New(rdb, zap.NewNop(), nil).RunOne(ctx, redisrun.Get(key, 3), &got)
	if err != nil || got != "new" {
		t.Errorf("got %q, %v, want the primary's value", got, err)
	}
}
