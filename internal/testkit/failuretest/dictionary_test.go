package failuretest

import (
	"errors"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestProcessesMeetTheSameNamesAtOnce(t *testing.T) {
	redistest.Slow(t)
	// Not parallel: it takes every core, and other tests have bounds to keep.
	t.Run("one server", func(t *testing.T) { meetAtOnce(t, redistest.Real(t).Client) })
	t.Run("cluster", func(t *testing.T) {
		cluster := redistest.Cluster(t)
		meetAtOnce(t, func() *redis.ClusterClient { return cluster.Client() })
	})
}

func meetAtOnce[C redis.UniversalClient](t *testing.T, connect func() C) {
	ids := testkit.UUIDs(0, 100_000)
	var processes []*rig.Process
	for range 4 {
		processes = append(processes, start(t, connect(), onDemand))
	}
	var markers sync.WaitGroup
	for _, p := range processes {
		markers.Go(func() { _ = p.MarkBatchSync(ctx, aggregator.Marks{IDs: ids}) }) // what fails is sent again below
	}
	markers.Wait()
	for _, p := range processes {
		p.Deliver(active)
		if delivered := p.Stats().DeliveredMarks; delivered != uint64(len(ids)) {
			t.Errorf("a process delivered %d marks, want %d", delivered, len(ids))
		}
	}

	got, err := start(t, connect()).Users(ctx, active, today)
	if missing := testkit.Without(ids, got); err != nil || len(got) != len(ids) || len(missing) > 0 {
		t.Errorf("%d users, %v; want %d; missing %s", len(got), err, len(ids), testkit.Some(missing))
	}
}

func TestLostOrdinalsAreNeverCreditedToOthers(t *testing.T) {
	t.Parallel()
	t.Run("one server restarts empty", func(t *testing.T) {
		t.Parallel()
		server := redistest.Real(t)
		loseOrdinals(t, server.Client, func() {}, func() { server.Kill(); server.Start() })
	})
	t.Run("Sentinel fails over", func(t *testing.T) {
		t.Parallel()
		group := redistest.Sentinel(t)
		loseOrdinals(t, group.Client,
			func() { group.AwaitReplica(); group.CutReplication() },
			func() { group.Failover(); group.Replica.Kill() })
	})
	t.Run("a shard restarts empty", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.Cluster(t)
		server := dataShard(t, cluster).Primary
		loseOrdinals(t, func() *redis.ClusterClient { return cluster.Client() }, func() {},
			func() { server.Kill(); server.Start(); cluster.AwaitAgreement() })
	})
	t.Run("a shard fails over", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.Cluster(t, redistest.WithReplicas)
		shard := dataShard(t, cluster)
		loseOrdinals(t, func() *redis.ClusterClient { return cluster.Client() },
			func() { shard.AwaitReplica(); shard.CutReplication() },
			func() { cluster.Failover(shard) })
	})
}

// loseOrdinals has Redis forget ordinals that three processes have cached, and
// hand them to other users before those processes can notice. Each group of
// users has events of its own, so a bit set for the wrong user shows.
func loseOrdinals[C redis.UniversalClient](t *testing.T, connect func() C, beginTail, lose func()) {
	head, tail, usurpers := testkit.UUIDs(0, 200), testkit.UUIDs(1000, 200), testkit.UUIDs(2000, 800)
	var gate gate
	// One allocates the ordinals, one looks them up, and one caches pages of them.
	allocator, borrower := start(t, gated(&gate, connect()), onDemand), start(t, gated(&gate, connect()), onDemand)
	reader := start(t, connect())
	allocator.Deliver("head", head...)
	beginTail()
	allocator.Deliver("tail", tail...)
	borrower.Deliver("borrowed", tail...)
	testkit.Must(t, holds(reader, "tail", tail...))

	// The writes are on their way, with the old ordinals, when Redis forgets.
	// Only the script's own check can stop them now.
	gate.shutFor(func(command redis.Cmder) bool { return namesKeys(command, "{n", "}:scratch") })
	var flushes sync.WaitGroup
	for p, event := range map[*rig.Process]string{allocator: "after", borrower: "borrowed_after"} {
		p.MarkAll(event, tail...)
		flushes.Go(func() { _ = p.Flush(ctx) }) // what fails is sent again below
	}
	gate.awaitHeld(t, 2)
	lose()
	usurper := start(t, connect(), onDemand)
	usurper.Deliver("usurped", usurpers...)
	if left, err := usurper.Users(ctx, "tail", today); err != nil || len(left) == len(tail) || len(testkit.Without(left, tail)) > 0 {
		t.Fatalf("after the loss the tail has %s, %v; want only a part of itself", testkit.Some(left), err)
	}
	gate.open()
	flushes.Wait()
	allocator.Deliver("after")
	borrower.Deliver("borrowed_after")

	for _, p := range []*rig.Process{usurper, reader} {
		awaitUsers(t, p, "head", head...)
		awaitUsers(t, p, "tail", tail...)
		awaitUsers(t, p, "borrowed", tail...)
		awaitUsers(t, p, "after", tail...)
		awaitUsers(t, p, "borrowed_after", tail...)
		awaitUsers(t, p, "usurped", usurpers...)
	}
	testkit.Must(t, errors.Join(reportsRepair(allocator), reportsRepair(borrower)))
}
