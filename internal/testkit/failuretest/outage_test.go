package failuretest

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestStartWithRedisDown(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	server.Kill()
	clock := config.NewManualClock(opening)
	p := start(t, server.Client(), withClock(clock), aggregator.WithFlushInterval(50*time.Millisecond))
	p.mark(active, "1", "ann")
	clock.Advance(3 * time.Minute)
	p.mark(active, "2", "bob")
	p.wantUnavailable()
	p.awaitFailedFlushes(1)

	server.Start()
	reader := start(t, server.Client(), withClock(clock))
	reader.await(active, "1", "ann", "2", "bob")
	first, err := reader.users(ctx, active, aggregator.Between(opening, opening.Add(time.Minute)))
	if err != nil || len(first) != 2 || len(without(first, []string{"1", "ann"})) > 0 {
		t.Errorf("the first minute has %q, %v; want 1 and ann", first, err)
	}
	p.wantOneComplaint("cannot be reached", "check that it runs")
	wantTTLs(t, server)
}

func TestPersistentRedisStoppedAndStarted(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t, "--save", "3600 1")
	p := start(t, server.Client(), onDemand)
	p.deliver(active, "1")

	server.Stop()
	p.mark(active, "2")
	p.wantUnavailable()
	server.Start()

	p.await(active, "1", "2")
	p.deliver(active)
	must(t, start(t, server.Client()).holds(active, "1", "2"))
	if p.Stats().Repairs != 0 || p.warnsOfLoss(today) {
		t.Error("a loss was reported, though Redis kept everything")
	}
}

func TestRedisKilledAndRestartedEmpty(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := startFleet(t, server.Client)

	f.audit.excuse(func() {
		server.Kill()
		f.audit.awaitFailure()
		server.Start()
		f.awaitRounds(5)
		f.stopLoad()
		f.awaitExact()
	})
	f.finish(server)
	f.wantRepairs()
}

func TestIdleProcessesRepairAnEmptyRestartAndRepliesWarn(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := startFleet(t, server.Client)
	f.stopLoad()
	f.awaitDelivery()
	f.wantNoRepairs()

	f.audit.excuse(func() {
		server.Kill()
		server.Start()
		f.awaitExact()
	})
	f.finish(server)
	f.wantRepairs()

	f.clock.Advance(10 * time.Minute)
	later := start(t, server.Client(), withClock(f.clock))
	for name, p := range map[string]*process{"a process that saw the loss": f.markers[0], "a process started later": later} {
		if !p.warnsOfLoss(today) {
			t.Errorf("%s does not warn about a window that reaches before the loss", name)
		}
		if p.warnsOfLoss(aggregator.Last(5 * time.Minute)) {
			t.Errorf("%s warns about a window after the loss", name)
		}
	}
}

func TestClockFarFromRedisIsLogged(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	for lead, want := range map[time.Duration]int{0: 0, time.Hour: 1, -time.Hour: 1} {
		p := start(t, server.Client(), withClock(config.NewManualClock(time.Now().Add(lead))))
		p.deliver(active, "1")
		if lines := p.logged("clock is far from Redis's"); len(lines) != want {
			t.Errorf("a clock %v ahead logged %q, want %d warnings", lead, lines, want)
		}
	}
}
