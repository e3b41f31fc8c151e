package aggregator_test

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// tenancy is a namespace for the tests of erasing, dropping and reclaiming, with a plain map of what it should hold.
type tenancy struct {
	t      *testing.T
	server *redistest.Server
	prefix string
	clock  *config.ManualClock
	model  model
	// windows has a minute, an hour and a day around each time that was marked, as far as they are kept.
	windows map[[2]time.Time]bool
	events  map[string]bool
	reader  *process // whose cache lives through the test
	lossy   bool     // answers may warn of lost data
}

var tenancies atomic.Int64

func newTenancy(t *testing.T, s *redistest.Server) *tenancy {
	n := &tenancy{
		t: t, server: s, prefix: fmt.Sprint("t", tenancies.Add(1)), model: model{}, windows: map[[2]time.Time]bool{}, events: map[string]bool{},
		clock: config.NewManualClock(time.Now().UTC().Truncate(day).Add(12*time.Hour + 10*time.Second)),
	}
	n.reader = n.open()
	return n
}

func (n *tenancy) open(opts ...aggregator.Option) *process {
	p := &process{rdb: n.server.Client()}
	p.hook = intercept(p.rdb)
	p.Aggregator = start(n.t, p.rdb, append(opts, aggregator.WithPrefix(n.prefix), aggregator.WithZone(time.UTC),
		aggregator.WithKeep(aggregator.Keep{Minutes: 10 * time.Minute, Hours: 5 * time.Hour, Days: 4 * day}),
		func(c *config.Config) { c.Clock = n.clock })...)
	return p
}

// openCaughtUp returns a process that has read the erase log, so that no earlier erase can take its first marks.
func (n *tenancy) openCaughtUp() *process {
	p := n.open()
	must(n.t, p.ForgetMany(ctx, nil))
	return p
}

// take leaves the marks pending.
func (n *tenancy) take(p *process, event string, age time.Duration, ids ...string) {
	n.t.Helper()
	marks := aggregator.Marks{Event: event, At: n.clock.Now().Add(-age), IDs: ids}
	must(n.t, p.MarkBatch(marks))
	n.model.add(marks, n.clock.Now(), everyProcess)
	n.events[event] = true
	for length, kept := range map[time.Duration]time.Duration{time.Minute: 10 * time.Minute, time.Hour: 5 * time.Hour, day: 4 * day} {
		if from := marks.At.Truncate(length); age < kept {
			n.windows[[2]time.Time{from, from.Add(length)}] = true
		}
	}
}

func (n *tenancy) mark(p *process, event string, age time.Duration, ids ...string) {
	n.t.Helper()
	n.take(p, event, age, ids...)
	must(n.t, p.Flush(ctx))
}

// crowd is enough users for keys of their own in the first page.
var crowd = spaced(0, 3, bitpage.BusyUsers)

func names(prefix string, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

// fill puts users into every form: plain and packed keys, sheets, and unfolded records.
func (n *tenancy) fill() {
	n.t.Helper()
	p := n.open()
	defer p.stop()
	few := append(names("user", 12), "3", "6", "1000000")
	for _, event := range []string{"active", "tenant:1", "tenant:10"} {
		for _, age := range []time.Duration{0, 2 * day} {
			n.take(p, event, age, slices.Concat(crowd, few)...)
		}
		n.mark(p, event, 3*time.Hour, few...)
	}
	must(n.t, packerOf(p.rdb, n.prefix, n.clock.Now).Fold(ctx, bitpage.AllLanes))
	for event := range n.events {
		n.mark(p, event, 2*time.Minute, few...)
	}
}

// remove takes users out of the map: all if none are given, and from every event if that is "".
func (n *tenancy) remove(event string, ids ...string) {
	for key, users := range n.model {
		if event == "" || key.event == event {
			maps.DeleteFunc(users, func(id string, _ processSet) bool { return ids == nil || slices.Contains(ids, id) })
		}
	}
}

// wantModel compares every window of every event, and of a pattern, with the map.
func (n *tenancy) wantModel(p *process) {
	n.t.Helper()
	for _, selector := range append(keysOf(n.events), "tenant:*") {
		for span := range n.windows {
			want := keysOf(n.model.users(everyProcess, selector, span[0], span[1]))
			set := got(got(p.Matching(selector))(n.t).Active(ctx, aggregator.Between(span[0], span[1])))(n.t)
			if have := sorted(got(idsOf(set))(n.t)); !slices.Equal(have, want) || set.Count() != len(want) {
				n.t.Fatalf("%s in %v has %d users, of which it lists %d: %q, want %d: %q", selector, span, set.Count(), len(have), head(have), len(want), head(want))
			}
			if !n.lossy && slices.ContainsFunc(set.Coverage().Warnings, func(w aggregator.Warning) bool { return w.Code != "unknown_event" }) {
				n.t.Fatalf("%s in %v warns %v", selector, span, set.Coverage().Warnings)
			}
		}
	}
}

func (n *tenancy) wantEvents(p *process, want ...string) {
	n.t.Helper()
	if have := got(p.Events(ctx))(n.t); !slices.Equal(have, want) {
		n.t.Fatalf("events = %q, want %q", have, want)
	}
}

// spoilSheet folds, damages the first sheet, and returns its key.
func (n *tenancy) spoilSheet() string {
	n.t.Helper()
	rdb := n.reader.rdb
	must(n.t, packerOf(rdb, n.prefix, n.clock.Now).Fold(ctx, bitpage.AllLanes))
	sheet := redisKeys(n.t, rdb, n.prefix+":*:sheet:*")[0]
	must(n.t, rdb.SetArgs(ctx, sheet, "spoilt", redis.SetArgs{KeepTTL: true}).Err())
	return sheet
}

// storedNames returns the dictionary's names.
func (n *tenancy) storedNames() (all []string) {
	for _, key := range redisKeys(n.t, n.reader.rdb, n.prefix+":*:ordinals") {
		all = append(all, got(n.reader.rdb.HKeys(ctx, key).Result())(n.t)...)
	}
	return sorted(all)
}

// runsStep reports whether a pipeline has a job's step in a lane.
func runsStep(commands []redis.Cmder, step string, lane bitpage.Lane) bool {
	return slices.ContainsFunc(commands, func(command redis.Cmder) bool {
		return slices.Contains(command.Args(), any(step)) && touches([]redis.Cmder{command}, "{"+lane.String()+"}")
	})
}

// during runs an operation, and holds it before its first such step while meanwhile runs on the test's goroutine.
func (p *process) during(t *testing.T, step string, lane bitpage.Lane, operation func() error, meanwhile func()) error {
	t.Helper()
	var reached atomic.Bool
	held, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	p.hook.set(func(commands []redis.Cmder, send func() error) error {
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

// dieAt cuts the process off for good from a step on.
func (p *process) dieAt(step string, lane bitpage.Lane) {
	var dead atomic.Bool
	p.hook.set(func(commands []redis.Cmder, send func() error) error {
		if runsStep(commands, step, lane) {
			dead.Store(true)
		}
		if dead.Load() {
			return cut(commands)
		}
		return send()
	})
}
