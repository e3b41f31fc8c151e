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
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/slowlink"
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
			f := startFleet(t, func() *redis.Client { return gated(&gate, connect(t, redis.Options{Addr: network.Addr()})) })

			const newMinute = ":m20260102T1211:" // whose keys the cut pipelines create
			gate.shutFor(func(command redis.Cmder) bool { return namesKeys(command, "}:scratch", newMinute) })
			f.clock.Advance(time.Minute)
			gate.awaitHeld(t, fleetSize)
			network.CutAfter(stream, bytes)
			gate.open()
			f.markers[0].awaitFailedFlushes(2)
			if len(keysLike(t, server, "*"+newMinute+"*")) == 0 {
				t.Error("no part of a cut pipeline has run")
			}
			wantTTLs(t, server)
			network.Heal()

			f.finish(server)
			f.wantNoRepairs()
		})
	}
}

func TestConnectionsStalled(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	network := linkTo(t, server, slowlink.Config{})
	f := startFleet(t, func() *redis.Client { return connect(t, redis.Options{Addr: network.Addr()}) })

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

	within(t, generous, "catching up", f.awaitDelivery)
	f.finish(server)
	f.wantNoRepairs()
}

func TestHungRedisAndAClientThatNeverGivesUp(t *testing.T) {
	t.Parallel()
	network := linkTo(t, redistest.Real(t), slowlink.Config{})
	endless := redis.Options{Addr: network.Addr(), ReadTimeout: -1, WriteTimeout: -1}
	p := start(t, connect(t, endless), onDemand)
	p.deliver(active, "1", "ann")

	network.Stall(slowlink.Replies)
	p.mark(active, "2", "bob")
	fresh := start(t, connect(t, endless))
	bridged := start(t, connect(t, endless), aggregator.WithBridge("active_users", ""), aggregator.WithZone(time.UTC))
	calls := map[string]func() error{
		"Count":                     func() error { _, err := p.Count(ctx, today); return err },
		"the same Count":            func() error { _, err := p.Count(ctx, today); return err },
		"Active":                    func() error { _, err := p.Active(ctx, today); return err },
		"IsActive":                  func() error { _, err := p.IsActive(ctx, today, "ann"); return err },
		"List":                      func() error { _, err := p.List(ctx, today, aggregator.Paging{}); return err },
		"Flush":                     func() error { return p.Flush(ctx) },
		"a new process's Count":     func() error { _, err := fresh.Count(ctx, today); return err },
		"a bridged process's Count": func() error { _, err := bridged.Count(ctx, today); return err },
	}
	var callers sync.WaitGroup
	for name, call := range calls {
		callers.Go(func() {
			within(t, queryBound, name, func() {
				if err := call(); !errors.Is(err, aggregator.ErrUnavailable) {
					t.Errorf("%s: %v, want ErrUnavailable", name, err)
				}
			})
		})
	}
	callers.Wait()

	deadline, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	within(t, 2*time.Second, "Close with a deadline of 200ms", func() {
		if err := p.Close(deadline); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), "2 marks") {
			t.Errorf("Close: %v, want ErrUnavailable for 2 marks", err)
		}
	})
}

func TestPausedRedisDelaysNeitherMarksNorAQueryWithADeadline(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	p := start(t, server.Client(), aggregator.WithFlushInterval(20*time.Millisecond))
	p.deliver(active, "0")

	server.Do("CLIENT", "PAUSE", 5000)
	p.mark(active, "1")
	deadline, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	within(t, time.Second, "a query with a deadline of 100ms", func() {
		if _, err := p.Count(deadline, today); !errors.Is(err, aggregator.ErrUnavailable) {
			t.Errorf("Count: %v, want ErrUnavailable", err)
		}
	})
	within(t, time.Second, "marking", func() {
		for id := range int64(1000) {
			must(t, p.Mark(id))
		}
	})
	start(t, server.Client()).await(active, numbers(0, 1000)...)
}
