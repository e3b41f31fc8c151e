package redistest_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func set(t *testing.T, s *redistest.Server, value string) {
	t.Helper()
	if err := s.Client().Set(t.Context(), "key", value, 0).Err(); err != nil {
		t.Fatal(err)
	}
}

func TestKilledServerComesBackEmpty(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		set(t, s, "value")
		s.Kill()
		if err := s.Client().Ping(t.Context()).Err(); err == nil {
			t.Error("a killed server answered")
		}
		s.Start()
		if err := s.Client().Get(t.Context(), "key").Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("GET after the restart: %v, want no such key", err)
		}
	})
}

func TestStoppedServerKeepsDataOnlyIfPersistent(t *testing.T) {
	for want, args := range map[string][]string{"": nil, "value": {"--save", "3600 1"}} {
		s := redistest.Real(t, args...)
		set(t, s, "value")
		s.Stop()
		s.Start()
		got, err := s.Client().Get(t.Context(), "key").Result()
		if got != want || (err != nil && !errors.Is(err, redis.Nil)) {
			t.Errorf("with %q, GET after the restart = %q, %v, want %q", args, got, err, want)
		}
	}
}

func TestUsedMemoryGrowsWithData(t *testing.T) {
	const size = 4 << 20
	s := redistest.Real(t)
	before := s.UsedMemory()
	set(t, s, strings.Repeat("x", size))
	if grown := s.UsedMemory() - before; grown < size {
		t.Errorf("memory grew by %d bytes, want at least %d", grown, size)
	}
}

func TestRecorderCountsPipelinesOnceAndHandshakesNever(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx, client := t.Context(), s.Client()
		recorder := redistest.Record(client)

		client.Ping(ctx)
		pipe := client.Pipeline()
		pipe.SetBit(ctx, "key", 7, 1)
		pipe.BitCount(ctx, "key", nil)
		if _, err := pipe.Exec(ctx); err != nil {
			t.Fatal(err)
		}

		if got, want := recorder.Commands(), []string{"ping", "setbit", "bitcount"}; !slices.Equal(got, want) {
			t.Errorf("commands = %v, want %v", got, want)
		}
		if got := recorder.RoundTrips(); got != 2 {
			t.Errorf("round trips = %d, want 2", got)
		}
		recorder.Reset()
		if commands, trips := recorder.Commands(), recorder.RoundTrips(); len(commands) != 0 || trips != 0 {
			t.Errorf("after Reset: %v in %d round trips, want nothing", commands, trips)
		}
	})
}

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
