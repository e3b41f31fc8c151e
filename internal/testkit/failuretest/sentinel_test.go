package failuretest

import (
	"errors"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestSentinelFailoverThatLosesWrites(t *testing.T) {
	t.Parallel()
	for name, idle := range map[string]bool{"under load": false, "idle": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := redistest.Sentinel(t)
			f := startFleet(t, group)
			group.AwaitReplica()
			group.CutReplication()
			f.awaitRounds(5)
			if idle {
				f.stopLoad()
			}
			f.awaitDelivery()
			wantReplicaBehind(t, &group.Shard, laneKey("i0", "plain:d20260102:0:active"))

			f.audit.excuse(func() {
				group.Failover()
				f.wantRepairs()
				f.stopLoad()
				f.awaitExact()
			})
			f.finish()
		})
	}
}

// wantReplicaBehind shows that a failover would now lose users of a plain page.
func wantReplicaBehind(t *testing.T, shard *redistest.Shard, key string) {
	t.Helper()
	replica := shard.Replica.Client().Conn()
	defer replica.Close()
	replica.ReadOnly(ctx) // needed on Cluster, and refused elsewhere
	copied, err := replica.BitCount(ctx, key, nil).Result()
	testkit.Must(t, err)
	if written := shard.Primary.Do("BITCOUNT", key).Val().(int64); copied >= written {
		t.Fatalf("the replica has %d of the %d users in %s, want fewer", copied, written, key)
	}
}

func TestDemotedPrimaryRefusesWrites(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	p := start(t, group.Client(), onDemand)
	p.Deliver(active, "1")
	group.AwaitReplica()
	pinned := start(t, group.Primary.Client(), onDemand)

	group.Failover()
	host, port, _ := strings.Cut(group.Primary.Addr, ":")
	group.Replica.Do("REPLICAOF", host, port) // as the Sentinel would, some seconds later
	group.AwaitReplica()
	pinned.MarkAll(active, "3")
	if err := pinned.Flush(ctx); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), "READONLY") {
		t.Fatalf("a flush to the demoted primary: %v, want READONLY", err)
	}

	p.Deliver(active, "2")
	testkit.Must(t, holds(start(t, group.Primary.Client()), active, "1", "2"))
}
