package failuretest

import (
	"errors"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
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
	ids := uuids(0, 100_000)
	var processes []*process
	for range 4 {
		processes = append(processes, start(t, connect(), onDemand))
	}
	var markers sync.WaitGroup
	for _, p := range processes {
		markers.Go(func() { _ = p.MarkBatchSync(ctx, aggregator.Marks{IDs: ids}) }) // what fails is sent again below
	}
	markers.Wait()
	for _, p := range processes {
		p.deliver(active)
		if delivered := p.Stats().DeliveredMarks; delivered != uint64(len(ids)) {
			t.Errorf("a process delivered %d marks, want %d", delivered, len(ids))
		}
	}

	got, err := start(t, connect()).users(ctx, active, today)
	if missing := without(ids, got); err != nil || len(got) != len(ids) || len(missing) > 0 {
		t.Errorf("%d users, %v; want %d; missing %s", len(got), err, len(ids), some(missing))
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
	head, tail, usurpers := uuids(0, 200), uuids(1000, 200), uuids(2000, 800)
	var gate gate
	// One allocates the ordinals, one looks them up, and one caches pages of them.
	allocator, borrower := start(t, gated(&gate, connect()), onDemand), start(t, gated(&gate, connect()), onDemand)
	reader := start(t, connect())
	allocator.deliver("head", head...)
	beginTail()
	allocator.deliver("tail", tail...)
	borrower.deliver("borrowed", tail...)
	must(t, reader.holds("tail", tail...))

	// The writes are on their way, with the old ordinals, when Redis forgets.
	// Only the script's own check can stop them now.
	gate.shutFor(func(command redis.Cmder) bool { return namesKeys(command, "{n", "}:scratch") })
	var flushes sync.WaitGroup
	for p, event := range map[*process]string{allocator: "after", borrower: "borrowed_after"} {
		p.mark(event, tail...)
		flushes.Go(func() { _ = p.Flush(ctx) }) // what fails is sent again below
	}
	gate.awaitHeld(t, 2)
	lose()
	usurper := start(t, connect(), onDemand)
	usurper.deliver("usurped", usurpers...)
	if left, err := usurper.users(ctx, "tail", today); err != nil || len(left) == len(tail) || len(without(left, tail)) > 0 {
		t.Fatalf("after the loss the tail has %s, %v; want only a part of itself", some(left), err)
	}
	gate.open()
	flushes.Wait()
	allocator.deliver("after")
	borrower.deliver("borrowed_after")

	for _, p := range []*process{usurper, reader} {
		p.await("head", head...)
		p.await("tail", tail...)
		p.await("borrowed", tail...)
		p.await("after", tail...)
		p.await("borrowed_after", tail...)
		p.await("usurped", usurpers...)
	}
	must(t, errors.Join(allocator.reportsRepair(), borrower.reportsRepair()))
}
