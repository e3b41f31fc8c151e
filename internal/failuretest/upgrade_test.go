package failuretest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/upkeep"
)

// The upgrades that involve the released binary are in package releasetest.

var format1 = inFormat(store.Format1)

// inFormat2 says why the meta is not in format 2, or returns nil.
func inFormat2(rdb redis.UniversalClient) error {
	if format, err := rdb.HGet(ctx, laneKey("meta", "state"), "format").Result(); format != "2" {
		return errors.Join(fmt.Errorf("the meta has format %q", format), err)
	}
	return nil
}

// upgradedLanes counts those that keep the first release out.
func upgradedLanes(rdb redis.UniversalClient) (count int) {
	for lane := range bitpage.Lanes {
		state := rdb.HGetAll(ctx, laneKey(lane.String(), "state")).Val()
		if state["format"] == "2" && state["erased"] != "" {
			count++
		}
	}
	return count
}

func TestAnUpgradeThatRedisLosesUnderLoadIsMadeAgain(t *testing.T) {
	t.Parallel()
	// upgradeAndLose has lose take back the meta's format, and perhaps more.
	upgradeAndLose := func(f *fleet, lose func()) {
		must(f.t, f.markers[0].Upgrade(ctx, false))
		f.format, f.stopFolders = store.Format2, f.startFolders()
		f.awaitDelivery()
		f.audit.excuse(func() {
			lose()
			f.awaitRounds(5)
			f.stopLoad()
			f.awaitExact()
		})
		must(f.t, inFormat2(f.connect()))
	}
	t.Run("format 1", func(t *testing.T) {
		t.Parallel()
		t.Run("Sentinel fails over", func(t *testing.T) {
			t.Parallel()
			group := redistest.Sentinel(t)
			f := startFleet(t, group.Client)
			group.AwaitReplica()
			group.CutReplication()
			upgradeAndLose(f, func() {
				if inFormat2(group.Replica.Client()) == nil {
					t.Fatal("the replica has the upgrade")
				}
				group.Failover()
			})
			f.finish(group.Primary)
		})
		t.Run("the meta's shard fails over", func(t *testing.T) {
			t.Parallel()
			cluster := redistest.Cluster(t, redistest.WithReplicas)
			f, shard := startClusterFleet(t, cluster), metaShard(cluster)
			shard.AwaitReplica()
			shard.CutReplication()
			upgradeAndLose(f, func() { cluster.Failover(shard) })
			f.finish(primaries(cluster)...)
		})
		t.Run("a restart from an old snapshot", func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			f := startFleet(t, server.Client)
			server.Do("SAVE")
			upgradeAndLose(f, func() { server.Kill(); server.Start() })
			f.finish(server)
		})
		t.Run("the meta's shard restarts empty", func(t *testing.T) {
			t.Parallel()
			cluster := redistest.Cluster(t)
			f, server := startClusterFleet(t, cluster), metaShard(cluster).Primary
			upgradeAndLose(f, func() { server.Kill(); server.Start(); cluster.AwaitAgreement() })
			f.finish(primaries(cluster)...)
		})
	})
}

// No process that saw format 2 is left, so only the lanes can tell of it.
func TestLanesPutBackAFormatThatTheMetaHasLost(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(p *process){
		"for a reader": func(p *process) { must(p.t, p.holds(namedEvent, "1", "2", "3")) },
		"for a writer": func(p *process) { p.deliver(namedEvent, "3") },
		"for an eraser": func(p *process) {
			must(p.t, errors.Join(p.Forget(ctx, "2"), p.holds(namedEvent, "1", "3")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			p := start(t, server.Client(), format1, onDemand)
			p.deliver(namedEvent, "1")
			must(t, p.Upgrade(ctx, false))
			p.deliver(namedEvent, "2")
			must(t, keeperOn(server.Client(), config.NewManualClock(opening).Now).Fold(ctx, bitpage.AllLanes))
			p.deliver(namedEvent, "3")
			p.kill()

			server.Do("HSET", laneKey("meta", "state"), "format", "1")
			use(start(t, server.Client(), format1, onDemand))
			must(t, inFormat2(server.Client()))
		})
	}
}

func TestALostMetaIsPutBackInTheUpgradedFormat(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	p := start(t, server.Client(), format1, onDemand)
	p.deliver(namedEvent, "1")
	must(t, p.Upgrade(ctx, false))
	p.deliver(namedEvent, "2")

	server.Do("FLUSHALL") // so that no lane can tell
	p.await(namedEvent, "1", "2")
	must(t, inFormat2(server.Client()))
}

func TestAnUpgradeCutShortIsCompletedByTheNext(t *testing.T) {
	t.Parallel()
	// An upgrade surveys, looks at the lanes, changes the meta, and then the lanes.
	for name, cut := range map[string]struct {
		trip  int64
		share float64
		lanes int
	}{
		"before the meta":   {3, 0, 0},
		"before the lanes":  {4, 0, 0},
		"between two lanes": {4, 0.25, int(bitpage.Lanes) / 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, now := redistest.Real(t), config.NewManualClock(opening).Now
			admin, dying := server.Client(), server.Client()
			dying.AddHook(mishaps{})
			// Redis learns the scripts, which would add round trips.
			rehearsal := upkeep.New(store.New(admin, store.Config{Prefix: "rehearsal", NewFormat: store.Format1, Now: now}))
			must(t, rehearsal.Upgrade(ctx, false))
			p := start(t, server.Client(), format1, onDemand)
			users := slices.Concat(sparseInEveryLane(0), uuids(0, 100))
			p.deliver(namedEvent, users...)

			m := &mishap{trip: cut.trip, share: cut.share, struckHalfFolded: new(atomic.Uint64)}
			err := keeperOn(dying, now).Upgrade(context.WithValue(ctx, mishapKey{}, m), false)
			if lanes, meta := upgradedLanes(admin), inFormat2(admin); err == nil || lanes != cut.lanes || (meta == nil) != (cut.trip == 4) {
				t.Fatalf("Upgrade = %v, after %d lanes, and %v; want it cut short after %d", err, lanes, meta, cut.lanes)
			}
			meanwhile := slices.Concat(sparseInEveryLane(1), uuids(100, 100))
			p.deliver(namedEvent, meanwhile...)
			users = append(users, meanwhile...)
			reader := start(t, server.Client())
			must(t, reader.holds(namedEvent, users...))

			must(t, errors.Join(reader.Upgrade(ctx, false), inFormat2(admin)))
			if lanes := upgradedLanes(admin); lanes != int(bitpage.Lanes) {
				t.Errorf("%d lanes are upgraded, want all", lanes)
			}
			p.deliver(namedEvent, sparseInEveryLane(2)...)
			must(t, reader.holds(namedEvent, append(users, sparseInEveryLane(2)...)...))
		})
	}
}
