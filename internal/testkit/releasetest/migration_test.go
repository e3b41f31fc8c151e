package releasetest_test

import (
	"errors"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var format1Fixtures = []fixture{"testdata/fd3c02a", "testdata/9ae9297-format1"}

func TestTheMigrationWorksOnCluster(t *testing.T) {
	t.Parallel()
	s := clusterSite(t, redistest.Cluster(t))
	openKeysAndSpool(t, format1Fixtures[0], s.Connect())
	s.wantFormat("2")
}

func TestAUserWhoMayNotWriteReadsFormat1AndFollowsItsMigration(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	for _, f := range format1Fixtures {
		t.Run(filepath.Base(string(f)), func(t *testing.T) {
			onServerAndCluster(t, func(t *testing.T, s site) {
				want := f.load(t, s.Connect())
				meta := s.Connect().HGetAll(t.Context(), metaKey).Val()
				reader := open(t, s.connectToRead(), clockOf(want))
				testkit.Must(t, want.check(t.Context(), reader))
				if after := s.Connect().HGetAll(t.Context(), metaKey).Val(); !maps.Equal(after, meta) {
					t.Fatalf("the reader has changed the meta from %v to %v", meta, after)
				}

				changeEverything(t, open(t, s.Connect(), clockOf(want)), want)
				s.wantFormat("2")
				testkit.Must(t, want.check(t.Context(), reader))

				// With the format taken back, and nobody to set it again, it still finds the sheets.
				testkit.Must(t, s.Connect().HSet(t.Context(), metaKey, "format", "1").Err())
				testkit.Must(t, want.check(t.Context(), open(t, s.connectToRead(), clockOf(want))))
			})
		})
	}
}

// lossySite is a Redis that can lose its latest writes, or those of the meta's shard.
type lossySite struct {
	site
	// cut makes the writes from here on those that lose takes back.
	cut, lose func()
}

var lossySites = map[string]func(*testing.T) lossySite{
	"Sentinel fails over": func(t *testing.T) lossySite {
		group := redistest.Sentinel(t)
		return lossySite{sentinelSite(t, group), func() { cutOffReplica(&group.Shard) }, group.Failover}
	},
	"the meta's shard fails over": func(t *testing.T) lossySite {
		cluster := redistest.Cluster(t, redistest.WithReplicas)
		shard := cluster.ShardFor(metaKey)
		return lossySite{clusterSite(t, cluster), func() { cutOffReplica(shard) }, func() { cluster.Failover(shard) }}
	},
	"a restart from an old snapshot": func(t *testing.T) lossySite {
		redistest.Slow(t)
		server := redistest.Real(t)
		return lossySite{serverSite(t, server), func() { server.Do("SAVE") }, func() { server.Kill(); server.Start() }}
	},
}

// cutOffReplica gives the primary an append-only file. With neither that nor a replica, a process that
// finds out before its first query would rightly take any loss for one that nobody makes up for.
func cutOffReplica(shard *redistest.Shard) {
	shard.Primary.Do("CONFIG", "SET", "appendonly", "yes")
	shard.AwaitReplica()
	shard.CutReplication()
}

// inSheets returns marks of a new event and of an old one, in all the lanes that the history uses.
// They open no other lane, since a failover that takes a whole lane away is reported as a loss.
func inSheets(at time.Time, offset int) []aggregator.Marks {
	ids := append(testkit.Spaced(100_000+offset, bitpage.Bits, 2), testkit.Names("user-", 0, 40+offset)...)
	return []aggregator.Marks{{Event: "course:new", At: at, IDs: ids}, {Event: "review", At: at, IDs: ids}}
}

func TestAMigrationThatRedisLosesIsMadeAgain(t *testing.T) {
	t.Parallel()
	for name, start := range lossySites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, ctx := start(t), t.Context()
			want := format1Fixtures[0].load(t, s.Connect())
			s.cut()
			writer := open(t, s.Connect(), clockOf(want))
			testkit.Must(t, writer.MarkBatchSync(ctx, inSheets(want.Now, 0)...))
			want.mark(inSheets(want.Now, 0)...)
			warm := open(t, s.Connect(), clockOf(want))
			testkit.Must(t, want.check(ctx, warm))
			s.wantFormat("2")

			s.lose()
			testkit.Must(t, writer.MarkBatch(inSheets(want.Now, 1)...))
			want.mark(inSheets(want.Now, 1)...)
			fresh := open(t, s.Connect(), clockOf(want))
			redistest.Eventually(t, generous, func() error { return errors.Join(want.check(ctx, fresh), want.check(ctx, warm)) })
			s.wantFormat("2")
		})
	}
}

func TestAMigrationThatAReplicaHasSurvivesAFailover(t *testing.T) {
	t.Parallel()
	s, ctx := lossySites["the meta's shard fails over"](t), t.Context()
	want := format1Fixtures[0].load(t, s.Connect())
	writer := open(t, s.Connect(), clockOf(want))
	changeEverything(t, writer, want)
	testkit.Must(t, writer.Close(ctx))
	s.cut()
	s.lose()
	s.wantFormat("2")
	testkit.Must(t, want.check(ctx, open(t, s.Connect(), clockOf(want))))
}
