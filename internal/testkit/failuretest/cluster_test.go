package failuretest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func metaShard(cluster *redistest.ClusterGroup) *redistest.Shard {
	return cluster.ShardFor(laneKey("meta", "state"))
}

// dataShard returns a shard that lacks the meta, and has pages of the load's default event.
func dataShard(t *testing.T, cluster *redistest.ClusterGroup) *redistest.Shard {
	t.Helper()
	for _, lane := range []string{"i0", "i1", "i2", "i3"} {
		if shard := cluster.ShardFor(laneKey(lane, "state")); shard != metaShard(cluster) {
			return shard
		}
	}
	t.Fatal("all lanes are on the meta's shard")
	return nil
}

func TestClusterUnionAcrossShards(t *testing.T) {
	t.Parallel()
	cluster, clock := redistest.Cluster(t), config.NewManualClock(opening)
	p := start(t, cluster.Client(), rig.WithClock(clock))
	p.Deliver(active, "1", "2000000")
	clock.Advance(24 * time.Hour)
	p.Deliver(active, "2000000", "5000000")

	ids, err := start(t, cluster.Client(), rig.WithClock(clock)).Users(ctx, active, aggregator.Period("2026-01"))
	if want := []string{"1", "2000000", "5000000"}; err != nil || !slices.Equal(ids, want) {
		t.Errorf("users = %q, %v; want %q", ids, err, want)
	}
	used := 0
	for _, server := range cluster.Primaries() {
		used += min(len(keysLike(t, server, "*:d2026010?:*")), 1)
		if count := refusals(server, "CROSSSLOT"); count > 0 {
			t.Errorf("%d commands crossed slots", count)
		}
	}
	if used < 2 {
		t.Errorf("the pages are on %d shards, want several", used)
	}
}

func TestShardDownFailsQueriesAndLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	f := startFleet(t, cluster)
	for _, shard := range []*redistest.Shard{dataShard(t, cluster), metaShard(cluster)} {
		shard.Primary.Do("CONFIG", "SET", "save", "3600 1")
		shard.Primary.Stop()
		wantUnavailable(t, f.reader)
		awaitFailedFlushes(t, f.markers[0], 1)
		shard.Primary.Start()
		cluster.AwaitAgreement()
		f.awaitDelivery()
	}
	f.finish()
	f.wantNoRepairs()
}

func TestOtherShardsAreDeliveredToWhileOneIsOut(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*redistest.Server) }{
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Start},
		"hung": {
			func(s *redistest.Server) { s.Do("CLIENT", "PAUSE", time.Hour.Milliseconds(), "WRITE") }, // holds every script
			func(s *redistest.Server) { s.Do("CLIENT", "UNPAUSE") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.Cluster(t)
			out, p := dataShard(t, cluster), start(t, cluster.Client(), aggregator.WithFlushInterval(200*time.Millisecond))
			before := slices.Concat(sparseInEveryLane(0), testkit.UUIDs(0, 100))
			p.Deliver(active, before...)
			var reachable []string
			for page, id := range sparseInEveryLane(1) {
				if cluster.ShardFor(laneKey(fmt.Sprint("i", page), "state")) != out {
					reachable = append(reachable, id)
				}
			}
			namesBefore := namesOutside(t, cluster, out)

			outage.begin(out.Primary)
			during := slices.Concat(sparseInEveryLane(1), testkit.UUIDs(100, 100))
			delivered := p.Stats().DeliveredMarks
			p.MarkAll(active, during...)
			redistest.Eventually(t, generous, func() error {
				if stats := p.Stats(); stats.DeliveredMarks <= delivered+uint64(len(reachable)) || namesOutside(t, cluster, out) <= namesBefore {
					return fmt.Errorf("%d marks are pending, of %d", stats.PendingMarks, len(during))
				}
				return nil
			})
			if p.Stats().PendingMarks == 0 {
				t.Error("nothing is pending for the shard that is out")
			}
			wantUnavailable(t, p)
			if presence, err := p.Check(ctx, today, reachable); err != nil || len(presence.Active) != len(reachable) {
				t.Errorf("a query that needs only the other shards: %v, %v", presence.Active, err)
			}

			outage.end(out.Primary)
			awaitUsers(t, start(t, cluster.Client()), active, slices.Concat(before, during)...)
		})
	}
}

func TestBacklogForAShardThatIsDownHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	down := cluster.NodeFor(laneKey("i0", "state"))
	other := 1
	for cluster.NodeFor(laneKey(fmt.Sprint("i", other), "state")) == down {
		other++
	}
	meta := metaShard(cluster).Primary

	down.Kill()
	redistest.Eventually(t, generous, func() error {
		if info := meta.Do("CLUSTER", "INFO").String(); strings.Contains(info, "cluster_slots_fail:0") {
			return errors.New("the other nodes still count on the shard")
		}
		return nil
	})
	p := start(t, cluster.Client(), onDemand)
	// More pages than one round trip takes, all of which sort before the last mark.
	for i := range store.PagesPerTrip/3 + 1 {
		p.MarkAll(fmt.Sprint("backlog", i), "1")
	}
	spared := testkit.Numbers(other*bitpage.Bits, 1)
	p.MarkAll("spared", spared...)
	if err := p.Flush(ctx); err == nil {
		t.Fatal("the flush succeeded")
	}
	reader := start(t, cluster.Client(), onDemand)
	testkit.Must(t, holdsBeside(reader, "spared", spared...))

	// Nor does one page in the same round trip.
	reader.MarkAll("stuck", "1")
	testkit.Must(t, reader.MarkBatchSync(ctx, aggregator.Marks{Event: "beside", IDs: spared}))
	testkit.Must(t, holdsBeside(p, "beside", spared...))
}

func TestReadOnlyClientDoesNotReadFromADemotedPrimary(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	reader := start(t, cluster.Client(readOnly))
	writer := start(t, cluster.Client(), onDemand)
	writer.Deliver(active, "1")
	awaitUsers(t, reader, active, "1")

	page := laneKey("i0", "plain:d20260102:0:active")
	shard := cluster.ShardFor(page)
	shard.AwaitReplica()
	cluster.Failover(shard)
	shard.AwaitReplica()
	shard.CutReplication()
	writer.Deliver(active, "2")
	wantReplicaBehind(t, shard, page)

	testkit.Must(t, holds(reader, active, "1", "2"))
}

func TestReplicaTakesOverFromAPrimaryThatHangs(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	// So that the client does not look for a new primary by itself.
	rdb := cluster.Client(func(options *redis.ClusterOptions) { options.ClusterStateReloadInterval = time.Hour })
	shard, p := dataShard(t, cluster), start(t, rdb, eagerly)
	p.Deliver(active, sparseInEveryLane(0)...)
	shard.AwaitReplica()

	shard.Primary.Freeze()
	shard.Replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	p.Deliver(active, sparseInEveryLane(1)...)
	awaitUsers(t, p, active, slices.Concat(sparseInEveryLane(0), sparseInEveryLane(1))...)
}

func readOnly(options *redis.ClusterOptions) { options.ReadOnly = true }

// sparseInEveryLane returns the nth ID from the end of each of the first 16 pages.
func sparseInEveryLane(n int) []string {
	var ids []string
	for page := range 16 {
		ids = append(ids, testkit.Numbers((page+1)*bitpage.Bits-1-n, 1)...)
	}
	return ids
}

// namesOutside counts today's users with text IDs on all shards but one.
func namesOutside(t *testing.T, cluster *redistest.ClusterGroup, out *redistest.Shard) (users int64) {
	t.Helper()
	for _, shard := range cluster.Shards {
		if shard != out {
			for _, key := range keysLike(t, shard.Primary, laneKey("n?", "plain:d*")) {
				users += shard.Primary.Do("BITCOUNT", key).Val().(int64)
			}
		}
	}
	return users
}

func TestShardRestartedEmpty(t *testing.T) {
	t.Parallel()
	for name, withMeta := range map[string]bool{"with the meta": true, "without the meta": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.Cluster(t)
			shard := dataShard(t, cluster)
			if withMeta {
				shard = metaShard(cluster)
			}
			f := startFleet(t, cluster)
			f.audit.excuse(func() {
				shard.Primary.Kill()
				f.awaitRounds(5)
				f.stopLoad()
				shard.Primary.Start()
				cluster.AwaitAgreement()
				f.awaitExact()
			})
			f.finish()
			f.wantRepairs()
			if !warnsOfLoss(t, start(t, cluster.Client()), today) {
				t.Error("a process started later does not warn of the loss")
			}
		})
	}
}

func TestReadOnlyClientReadsPrimariesAndSurvivesALossyFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	f := startFleet(t, redistest.Dialer(func() redis.UniversalClient { return cluster.Client(readOnly) }))
	for _, shard := range cluster.Shards {
		shard.AwaitReplica()
		shard.CutReplication()
	}
	f.awaitRounds(5)
	f.awaitDelivery()
	page := laneKey("i0", "plain:d20260102:0:active")
	shard := cluster.ShardFor(page)
	wantReplicaBehind(t, shard, page)
	f.audit.awaitAnswers() // any that came from a replica would be low

	f.audit.excuse(func() {
		cluster.Failover(shard)
		f.stopLoad()
		f.awaitExact()
	})
	f.finish()
	f.wantRepairs()
}
