package aggregator_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var namespaces atomic.Int64

// forRemovals returns a namespace that keeps little, so that an erase is quick, and whose reader has started.
// Each has a prefix of its own, so several can share a server.
func forRemovals(t *testing.T, s *redistest.Server) *rig.Namespace {
	ns := rig.New(t, s, rig.Config{
		Now:    rig.Noon.Add(10 * time.Second),
		Prefix: fmt.Sprint("t", namespaces.Add(1)),
		Zone:   time.UTC,
		Keep:   aggregator.Keep{Minutes: 10 * time.Minute, Hours: 5 * time.Hour, Days: 4 * day},
	})
	ns.Reader()
	return ns
}

// startCaughtUp returns a process that has read the erase log, so that no earlier erase can take its first marks.
func startCaughtUp(t *testing.T, ns *rig.Namespace) *rig.Process {
	p := ns.Start()
	testkit.Must(t, p.ForgetMany(ctx, nil))
	return p
}

// crowd is enough users for keys of their own in the first page.
var crowd = testkit.Spaced(0, 3, bitpage.BusyUsers)

// fillEveryForm puts users into every form: plain and packed keys, sheets, and unfolded records.
func fillEveryForm(t *testing.T, ns *rig.Namespace) {
	t.Helper()
	p := ns.Start()
	defer p.Kill()
	few := append(testkit.Names("user", 0, 12), "3", "6", "1000000")
	for _, event := range []string{"active", "tenant:1", "tenant:10"} {
		for _, age := range []time.Duration{0, 2 * day} {
			ns.Mark(p, event, age, slices.Concat(crowd, few)...)
		}
		ns.Deliver(p, event, 3*time.Hour, few...)
	}
	ns.Fold()
	for _, event := range ns.Model.Events() {
		ns.Deliver(p, event, 2*time.Minute, few...)
	}
}

func wantEvents(t *testing.T, p *rig.Process, want ...string) {
	t.Helper()
	if have := testkit.Get(p.Events(ctx))(t); !slices.Equal(have, want) {
		t.Fatalf("events = %q, want %q", have, want)
	}
}

// spoilSheet folds, damages the first sheet, and returns its key.
func spoilSheet(t *testing.T, ns *rig.Namespace) string {
	t.Helper()
	ns.Fold()
	sheet := ns.Keys("*:sheet:*")[0]
	testkit.Must(t, ns.Client.SetArgs(ctx, sheet, "spoilt", redis.SetArgs{KeepTTL: true}).Err())
	return sheet
}

// storedNames returns the dictionary's names.
func storedNames(t *testing.T, ns *rig.Namespace) (all []string) {
	for _, key := range ns.Keys("*:ordinals") {
		all = append(all, testkit.Get(ns.Client.HKeys(ctx, key).Result())(t)...)
	}
	return sorted(all)
}

// runsStep reports whether a pipeline has a job's step in a lane.
func runsStep(commands []redis.Cmder, step string, lane bitpage.Lane) bool {
	return slices.ContainsFunc(commands, func(command redis.Cmder) bool {
		return slices.Contains(command.Args(), any(step)) && redistest.Touches([]redis.Cmder{command}, "{"+lane.String()+"}")
	})
}

// during runs an operation, and holds it before its first such step while meanwhile runs on the test's goroutine.
func during(t *testing.T, p *rig.Process, step string, lane bitpage.Lane, operation func() error, meanwhile func()) error {
	t.Helper()
	var reached atomic.Bool
	held, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		if runsStep(commands, step, lane) && !reached.Swap(true) {
			close(held)
			<-resume
		}
		return send()
	})
	go func() { done <- operation() }()
	select {
	case <-held:
	case err := <-done:
		t.Fatalf("the operation ended (%v) without the step %q in lane %v", err, step, lane)
	}
	func() {
		defer close(resume)
		meanwhile()
	}()
	return <-done
}

// dieAt cuts the process off for good from a step on. The test fails if that step never comes.
func dieAt(t *testing.T, p *rig.Process, step string, lane bitpage.Lane) {
	var dead atomic.Bool
	t.Cleanup(func() {
		if !dead.Load() {
			t.Errorf("the process never came to the step %q in lane %v", step, lane)
		}
	})
	p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		if runsStep(commands, step, lane) {
			dead.Store(true)
		}
		if dead.Load() {
			return redistest.Cut(commands)
		}
		return send()
	})
}
