package failuretest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

func TestConnectionsCutInMidPipeline(t *testing.T) {
	t.Parallel()
	// Each limit lets a few of a flush's scripts through, but not all.
	for stream, bytes := range map[slowlink.Stream]int{slowlink.Requests: 2000, slowlink.Replies: 150} {
		t.Run(string(stream), func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			network := linkTo(t, server, slowlink.Config{})
			var gate gate
			f := startFleet(t, redistest.Dialer(func() redis.UniversalClient {
				return gated(&gate, connect(t, redis.Options{Addr: network.Addr()}))
			}))

			const newMinute = ":m20260102T1211:" // whose keys the cut pipelines create
			gate.shutFor(func(command redis.Cmder) bool { return namesKeys(command, "}:scratch", newMinute) })
			f.ns.Clock.Advance(time.Minute)
			gate.awaitHeld(t, fleetSize)
			network.CutAfter(stream, bytes)
			gate.open()
			awaitFailedFlushes(t, f.markers[0], 2)
			if len(keysLike(t, server, "*"+newMinute+"*")) == 0 {
				t.Error("no part of a cut pipeline has run")
			}
			server.WantInvariants(redistest.Expiring)
			network.Heal()

			f.finish()
			f.wantNoRepairs()
		})
	}
}

func TestConnectionsStalled(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	network := linkTo(t, server, slowlink.Config{})
	f := startFleet(t, redistest.Dialer(func() redis.UniversalClient { return connect(t, redis.Options{Addr: network.Addr()}) }))

	network.Stall(slowlink.Replies)
	f.audit.awaitFailure()
	for _, p := range f.markers {
		redistest.Eventually(t, generous, func() error {
			if p.Stats().RedisReachable {
				return errors.New("no round trip has been given up yet")
			}
			return nil
		})
	}
	network.Heal()

	f.awaitDelivery()
	f.finish()
	f.wantNoRepairs()
}

// callsThatNeedRedis are those of p, which must have marks pending, and of processes that have only just started.
func callsThatNeedRedis(t *testing.T, p *rig.Process, client func() redis.UniversalClient) map[string]func() error {
	fresh := start(t, client())
	bridged := start(t, client(), aggregator.WithBridge("active_users", ""), aggregator.WithZone(time.UTC))
	return map[string]func() error{
		"Count":                     func() error { _, err := p.Count(ctx, today); return err },
		"the same Count":            func() error { _, err := p.Count(ctx, today); return err },
		"Active":                    func() error { _, err := p.Active(ctx, today); return err },
		"IsActive":                  func() error { _, err := p.IsActive(ctx, today, "ann"); return err },
		"List":                      func() error { _, err := p.List(ctx, today, aggregator.Paging{}); return err },
		"Flush":                     func() error { return p.Flush(ctx) },
		"a new process's Count":     func() error { _, err := fresh.Count(ctx, today); return err },
		"a bridged process's Count": func() error { _, err := bridged.Count(ctx, today); return err },
	}
}

func TestHungRedisAndAClientThatNeverGivesUp(t *testing.T) {
	t.Parallel()
	network := linkTo(t, redistest.Real(t), slowlink.Config{})
	endless := redis.Options{Addr: network.Addr(), ReadTimeout: -1, WriteTimeout: -1}
	p := start(t, connect(t, endless), onDemand)
	p.Deliver(active, "1", "ann")

	network.Stall(slowlink.Replies)
	p.MarkAll(active, "2", "bob")
	var callers sync.WaitGroup
	for name, call := range callsThatNeedRedis(t, p, func() redis.UniversalClient { return connect(t, endless) }) {
		callers.Go(func() {
			if err := call(); !errors.Is(err, aggregator.ErrUnavailable) {
				t.Errorf("%s: %v, want ErrUnavailable", name, err)
			}
		})
	}
	callers.Wait()

	deadline, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if err := p.Close(deadline); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), "2 marks") {
		t.Errorf("Close: %v, want ErrUnavailable for 2 marks", err)
	}
}

func TestPausedRedisDelaysNeitherMarksNorAQueryWithADeadline(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	p := start(t, server.Client(), aggregator.WithFlushInterval(20*time.Millisecond))
	p.Deliver(active, "0")

	server.Freeze()
	p.MarkAll(active, "1")
	deadline, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := p.Count(deadline, today); !errors.Is(err, aggregator.ErrUnavailable) {
		t.Errorf("Count: %v, want ErrUnavailable", err)
	}
	for id := range int64(1000) {
		testkit.Must(t, p.Mark(id))
	}
	server.Thaw()
	awaitUsers(t, start(t, server.Client()), active, testkit.Numbers(0, 1000)...)
}

func linkTo(t *testing.T, server *redistest.Server, config slowlink.Config) *slowlink.Link {
	t.Helper()
	redistest.Slow(t)
	link, err := slowlink.Start(server.Addr, config)
	testkit.Must(t, err)
	t.Cleanup(link.Close)
	return link
}

func connect(t *testing.T, options redis.Options) *redis.Client {
	client := redis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
