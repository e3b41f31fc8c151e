package failuretest

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestStartWithRedisDown(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	server.Kill()
	clock := config.NewManualClock(opening)
	p := start(t, server.Client(), rig.WithClock(clock), aggregator.WithFlushInterval(50*time.Millisecond))
	p.MarkAll(active, "1", "ann")
	clock.Advance(3 * time.Minute)
	p.MarkAll(active, "2", "bob")
	wantUnavailable(t, p)
	awaitFailedFlushes(t, p, 1)

	server.Start()
	reader := start(t, server.Client(), rig.WithClock(clock))
	awaitUsers(t, reader, active, "1", "ann", "2", "bob")
	first, err := reader.Users(ctx, active, aggregator.Between(opening, opening.Add(time.Minute)))
	if err != nil || len(first) != 2 || len(testkit.Without(first, []string{"1", "ann"})) > 0 {
		t.Errorf("the first minute has %q, %v; want 1 and ann", first, err)
	}
	wantOneComplaint(t, p, "cannot be reached", "check that it runs")
}

func TestPersistentRedisStoppedAndStarted(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t, "--save", "3600 1")
	p := start(t, server.Client(), onDemand)
	p.Deliver(active, "1")

	server.Stop()
	p.MarkAll(active, "2")
	wantUnavailable(t, p)
	server.Start()

	awaitUsers(t, p, active, "1", "2")
	p.Deliver(active)
	testkit.Must(t, holds(start(t, server.Client()), active, "1", "2"))
	if p.Stats().Repairs != 0 || warnsOfLoss(t, p, today) {
		t.Error("a loss was reported, though Redis kept everything")
	}
}

func TestRedisKilledAndRestartedEmpty(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := startFleet(t, server)

	f.audit.excuse(func() {
		server.Kill()
		f.audit.awaitFailure()
		server.Start()
		f.awaitRounds(5)
		f.stopLoad()
		f.awaitExact()
	})
	f.finish()
	f.wantRepairs()
}

func TestIdleProcessesRepairAnEmptyRestartAndRepliesWarn(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := startFleet(t, server)
	f.stopLoad()
	f.awaitDelivery()
	f.wantNoRepairs()

	f.audit.excuse(func() {
		server.Kill()
		server.Start()
		f.awaitExact()
	})
	f.finish()
	f.wantRepairs()

	f.ns.Clock.Advance(10 * time.Minute)
	later := start(t, server.Client(), rig.WithClock(f.ns.Clock))
	for name, p := range map[string]*rig.Process{"a process that saw the loss": f.markers[0], "a process started later": later} {
		if !warnsOfLoss(t, p, today) {
			t.Errorf("%s does not warn about a window that reaches before the loss", name)
		}
		if warnsOfLoss(t, p, aggregator.Last(5*time.Minute)) {
			t.Errorf("%s warns about a window after the loss", name)
		}
	}
}

func TestClockFarFromRedisIsLogged(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	for lead, want := range map[time.Duration]int{0: 0, time.Hour: 1, -time.Hour: 1} {
		p := start(t, server.Client(), rig.WithClock(config.NewManualClock(time.Now().Add(lead))))
		p.Deliver(active, "1")
		if lines := p.Logged("clock is far from Redis's"); len(lines) != want {
			t.Errorf("a clock %v ahead logged %q, want %d warnings", lead, lines, want)
		}
	}
}
