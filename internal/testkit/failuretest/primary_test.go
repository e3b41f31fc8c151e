package failuretest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func replicated(t *testing.T, extraArgs ...string) *redistest.Shard {
	t.Helper()
	primary := redistest.Real(t, append([]string{"--repl-diskless-sync-delay", "0"}, extraArgs...)...)
	host, port, _ := net.SplitHostPort(primary.Addr)
	shard := &redistest.Shard{Primary: primary, Replica: redistest.Real(t, "--replicaof", host, port)}
	shard.AwaitReplica()
	return shard
}

func TestAnAddressThatLeadsToAReplicaGivesNoAnswers(t *testing.T) {
	t.Parallel()
	shard := replicated(t)
	writer := start(t, shard.Primary.Client(), onDemand)
	writer.Deliver(active, "1", "2", "ann")
	shard.AwaitReplica()
	shard.CutReplication()
	writer.Deliver(active, "3")

	var name atomic.Pointer[redistest.Server] // as DNS resolves it
	name.Store(shard.Replica)
	p := start(t, connect(t, redis.Options{Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, name.Load().Addr)
	}}))
	for question, ask := range map[string]func() error{
		"Count":    func() error { _, err := p.Count(ctx, today); return err },
		"Check":    func() error { _, err := p.Check(ctx, today, []string{"ann"}); return err },
		"Events":   func() error { _, err := p.Events(ctx); return err },
		"Settings": func() error { _, err := p.Settings(ctx); return err },
		"Forget":   func() error { return p.Forget(ctx, "2") },
	} {
		if err := ask(); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), "connect to the primary") {
			t.Errorf("%s on a replica: %v", question, err)
		}
	}
	name.Store(shard.Primary)
	awaitUsers(t, p, active, "1", "2", "3", "ann")
}

func TestAWritableReplicaIsWarnedOf(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	shard := replicated(t)
	start(t, shard.Primary.Client()).Deliver(active, "1")
	shard.AwaitReplica()
	shard.Replica.Do("CONFIG", "SET", "replica-read-only", "no")
	p := start(t, shard.Replica.Client())
	if codes := rig.Warnings(t, p, today); !slices.Equal(codes, []string{"replica"}) {
		t.Errorf("warnings = %q", codes)
	}
	awaitShortfalls(t, p, "replica 0")
	p.WantLoggedOnce("Redis is a replica, whose data may lag")
	if err := p.Forget(ctx, "1"); !errors.Is(err, aggregator.ErrUnavailable) {
		t.Errorf("an erase that the primary never hears of: %v", err)
	}
}

// instrumented is how an app adds to a client.
type instrumented struct{ redis.UniversalClient }

func TestARingThatLacksAShardGivesNoAnswers(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, wrap := range map[string]func(*redis.Ring) redis.UniversalClient{
		"bare":    func(ring *redis.Ring) redis.UniversalClient { return ring },
		"wrapped": func(ring *redis.Ring) redis.UniversalClient { return &instrumented{instrumented{ring}} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one, two := redistest.Real(t), redistest.Real(t)
			ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": one.Addr, "two": two.Addr}, HeartbeatFrequency: 20 * time.Millisecond})
			t.Cleanup(func() { _ = ring.Close() })
			awaitShards := func(want int) {
				redistest.Eventually(t, generous, func() error {
					if ring.Len() != want {
						return fmt.Errorf("%d shards are up", ring.Len())
					}
					return nil
				})
			}
			p, users := start(t, wrap(ring), onDemand), sparseInEveryLane(0)
			p.WantLoggedOnce("Ring rehashes")
			p.Deliver(active, users...)
			testkit.Must(t, p.Forget(ctx, users[0]))

			two.Do("CONFIG", "SET", "save", "3600 1")
			two.Stop()
			awaitShards(1)
			for _, id := range users[1:] {
				if err := p.Forget(ctx, id); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), "shard") {
					t.Errorf("Forget(%s) = %v", id, err)
				}
			}
			wantUnavailable(t, p)
			p.MarkAll(active, sparseInEveryLane(1)...)
			if err := p.Flush(ctx); err == nil {
				t.Error("marks were delivered to the wrong shard")
			}

			two.Start()
			awaitShards(2)
			p.Deliver(active)
			awaitUsers(t, start(t, wrap(ring)), active, slices.Concat(users[1:], sparseInEveryLane(1))...)
			if codes := rig.Warnings(t, p, today); len(codes) > 0 {
				t.Errorf("warnings = %q", codes)
			}
		})
	}
}

func TestAnEraseIsConfirmedByItsOwnShard(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	pipeliner, err := cluster.Client().AutoPipeline()
	testkit.Must(t, err)
	processes := map[string]*rig.Process{"a struct": start(t, instrumented{cluster.Client()}), "an AutoPipeliner": start(t, pipeliner)}
	// A client asks any node for the layout and the commands, which must not be the frozen one.
	for _, p := range processes {
		p.Deliver(active, sparseInEveryLane(0)...)
		testkit.Must(t, p.Forget(ctx, "2"))
	}
	for _, shard := range cluster.Shards {
		shard.AwaitReplica()
	}
	frozen, other := cluster.ShardFor(laneKey("i0", "state")), 1
	for cluster.ShardFor(laneKey(fmt.Sprint("i", other), "state")) == frozen {
		other++
	}
	frozen.Replica.Freeze()
	for name, p := range processes {
		if err := p.Forget(ctx, "1"); err == nil || !strings.Contains(err.Error(), "no replica has confirmed") {
			t.Errorf("through %s, with the shard's replica frozen: %v", name, err)
		}
		redistest.Eventually(t, generous, func() error { return p.Forget(ctx, sparseInEveryLane(0)[other]) })
		if lines := p.Logged("unconfirmed"); len(lines) > 0 {
			t.Errorf("through %s: %q", name, lines)
		}
	}
}

func TestWithoutWAITAnEraseSucceedsAndSaysSoOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) *redis.Client{
		"no such command": func(t *testing.T) *redis.Client {
			return replicated(t, "--rename-command", "WAIT", "").Primary.Client()
		},
		"not permitted": func(t *testing.T) *redis.Client {
			primary := replicated(t).Primary
			addACLUser(t, primary, "-wait")
			return connectAsACLUser(t, primary)
		},
		"no INFO to tell of replicas": func(t *testing.T) *redis.Client {
			server := redistest.Real(t)
			addACLUser(t, server, "-info")
			return connectAsACLUser(t, server)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := start(t, connect(t), onDemand)
			p.Deliver(active, "1", "2", "ann")
			testkit.Must(t, errors.Join(p.Forget(ctx, "1"), p.Forget(ctx, "ann"), holds(p, active, "2")))
			p.WantLoggedOnce("replicas cannot confirm erases here")
		})
	}
}

func TestAFailoverDuringWAITFailsTheErase(t *testing.T) {
	t.Parallel()
	shard := replicated(t)
	p := start(t, shard.Primary.Client(), onDemand)
	p.Deliver(active, "1")
	shard.AwaitReplica()
	shard.Replica.Freeze()
	erased := make(chan error, 1)
	go func() { erased <- p.Forget(ctx, "1") }()
	redistest.Eventually(t, generous, func() error {
		if shard.Primary.Info("blocked_clients") == "0" && len(erased) == 0 {
			return errors.New("nobody waits")
		}
		return nil
	})
	host, port, _ := net.SplitHostPort(shard.Replica.Addr)
	shard.Primary.Do("REPLICAOF", host, port)
	if err := <-erased; !errors.Is(err, aggregator.ErrUnavailable) || len(p.Logged("unconfirmed")) > 0 {
		t.Errorf("Forget = %v", err)
	}
}
