// Package rig runs rollcall in a test, on a Redis from package redistest.
//
// A [Namespace] has a clock, the processes that go by it, and a plain map of
// what it should hold. A [Process] is a whole aggregator, and [Start] gives a
// lone one. An [Actor] is the parts of the store, which a test calls one by one.
// Whichever a test uses, the storage invariants are checked when it ends.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const day = 24 * time.Hour

// Noon keeps a test within one day. It is the next one, so that the test's clock is within a day of that of Redis
// and never behind it: a raise of the retention goes by the later of the two.
var Noon = time.Now().UTC().Add(12 * time.Hour).Truncate(day).Add(12 * time.Hour)

// Config is how a namespace begins. What is not set has rollcall's default.
type Config struct {
	// Now is where the clock starts, by default at Noon.
	Now    time.Time
	Prefix string
	Zone   *time.Location
	Keep   aggregator.Keep
}

// Namespace is one prefix on one Redis. Its methods fail the test at an error.
type Namespace struct {
	Prefix string
	Clock  *config.ManualClock
	Redis  redistest.Redis
	// Client is for looking at the keys, and for changing them behind rollcall's back.
	Client redis.UniversalClient
	// Model is what the namespace should hold. Mark and Deliver add to it, and the test takes out what it removes.
	Model *testkit.Model
	// Tolerated is the codes of the warnings that WantModel accepts, apart from that of an unknown event.
	Tolerated []string

	t          testing.TB
	zone       *time.Location
	keep       aggregator.Keep
	everMarked testkit.Model
	reader     *Process
	processes  []*Process
}

// New returns a namespace in which nothing runs yet.
func New(t testing.TB, on redistest.Redis, cfg Config) *Namespace {
	return &Namespace{
		Prefix: cmp.Or(cfg.Prefix, config.Default().Prefix),
		Clock:  config.NewManualClock(cmp.Or(cfg.Now, Noon)),
		Redis:  on,
		Client: on.Connect(),
		Model:  &testkit.Model{},
		t:      t,
		zone:   cfg.Zone,
		keep:   cfg.Keep,
	}
}

// Options returns those that put a process into the namespace, followed by more, which win.
func (n *Namespace) Options(more ...aggregator.Option) []aggregator.Option {
	own := []aggregator.Option{
		WithClock(n.Clock), aggregator.WithPrefix(n.Prefix), aggregator.WithZone(n.zone), aggregator.WithKeep(n.keep),
	}
	return append(own, more...)
}

// Start returns a process with a client and a hook of its own. It flushes only when it is told to.
func (n *Namespace) Start(options ...aggregator.Option) *Process {
	n.t.Helper()
	client := n.Redis.Connect()
	hook := redistest.Intercept(client)
	p := n.StartOn(client, options...)
	p.Hook = hook
	return p
}

// StartOn is Start with a given client.
func (n *Namespace) StartOn(client redis.UniversalClient, options ...aggregator.Option) *Process {
	n.t.Helper()
	p := Start(n.t, client, n.Options(options...)...)
	n.processes = append(n.processes, p)
	return p
}

// Reader returns the same process each time, so that its cache lives through the test.
func (n *Namespace) Reader() *Process {
	n.t.Helper()
	if n.reader == nil {
		n.reader = n.Start()
	}
	return n.reader
}

// Now returns the clock's time.
func (n *Namespace) Now() time.Time { return n.Clock.Now() }

// Advance moves the clock. Keys expire with it only on miniredis.
func (n *Namespace) Advance(d time.Duration) {
	n.Clock.Advance(d)
	if mini := n.mini(); mini != nil {
		mini.FastForward(d)
	}
}

// Pass is Advance for processes that run all the while: they deliver their marks, and renew their receipts.
func (n *Namespace) Pass(d time.Duration) {
	for _, p := range n.processes {
		_ = p.Flush(context.Background()) // as with a regular flush, refusals show in Stats
	}
	if mini := n.mini(); mini != nil {
		for _, receipt := range n.Keys("*}:receipt:*") {
			mini.SetTTL(receipt, mini.TTL(receipt)+d)
		}
	}
	n.Advance(d)
}

// mini returns the embedded server that the namespace is on, or nil.
func (n *Namespace) mini() *miniredis.Miniredis {
	if server, isServer := n.Redis.(*redistest.Server); isServer {
		return server.Mini
	}
	return nil
}

// Embedded returns a process on a miniredis of its own, as a sidecar without Redis is.
// Its clock starts at the machine's time, and it has opened its namespace.
func Embedded(t testing.TB, options ...aggregator.Option) (*Process, *Namespace) {
	t.Helper()
	ns := New(t, redistest.Mini(t), Config{Now: time.Now()})
	p := ns.Start(options...)
	testkit.Get(p.Settings(context.Background()))(t)
	return p, ns
}

// Keys returns those of the namespace that match a pattern, which leaves out the prefix.
func (n *Namespace) Keys(pattern string) []string {
	n.t.Helper()
	return redistest.Keys(n.t, n.Client, n.Prefix+":"+pattern)
}

// Mark marks users some time ago, in a process and in the model. The marks stay pending.
func (n *Namespace) Mark(p *Process, event string, ago time.Duration, ids ...string) {
	n.t.Helper()
	at := n.Clock.Now().Add(-ago)
	testkit.Must(n.t, p.MarkBatch(aggregator.Marks{Event: event, At: at, IDs: ids}))
	n.Model.Add(event, at, ids...)
	n.everMarked.Add(event, at, ids...)
}

// Deliver is Mark and a flush.
func (n *Namespace) Deliver(p *Process, event string, ago time.Duration, ids ...string) {
	n.t.Helper()
	n.Mark(p, event, ago, ids...)
	testkit.Must(n.t, p.Flush(context.Background()))
}

// WantModel compares a process's answers with the model, for each event that Mark has seen and for patterns
// such as "tenant:*". It counts each minute, hour and day that Config.Keep keeps, and lists those that have had users.
func (n *Namespace) WantModel(p *Process) {
	p.t.Helper()
	selectors := n.everMarked.Events()
	for _, event := range n.everMarked.Events() {
		if family, _, has := strings.Cut(event, ":"); has && !slices.Contains(selectors, family+":*") {
			selectors = append(selectors, family+":*")
		}
	}
	// The oldest bucket of a tier is left out, since it may be about to expire.
	spans := map[aggregator.Step]time.Duration{
		aggregator.Minute: n.keep.Minutes - 2*time.Minute,
		aggregator.Hour:   n.keep.Hours - time.Hour,
		aggregator.Day:    n.keep.Days - day,
	}
	for _, selector := range selectors {
		for step, span := range spans {
			if err := n.compare(p.In(selector), selector, step, span); err != nil {
				p.t.Fatalf("%s by %s: %v", selector, step, err)
			}
		}
	}
}

func (n *Namespace) compare(event *aggregator.Event, selector string, step aggregator.Step, span time.Duration) error {
	ctx := context.Background()
	series, err := event.Series(ctx, aggregator.Last(span), step)
	if err != nil {
		return err
	}
	if len(series.Points) < 3 {
		return fmt.Errorf("there are only %d points", len(series.Points))
	}
	warnings := series.Warnings
	for _, point := range series.Points {
		want := n.Model.Users(selector, point.From, point.To)
		if point.Users != len(want) {
			return fmt.Errorf("%d users from %v, want %d", point.Users, point.From, len(want))
		}
		if len(n.everMarked.Marks(selector, point.From, point.To)) == 0 {
			continue
		}
		set, err := event.Active(ctx, aggregator.Between(point.From, point.To))
		if err != nil {
			return err
		}
		ids, err := IDs(set)
		if err := cmp.Or(err, testkit.SameUsers(ids, want)); err != nil {
			return fmt.Errorf("from %v: %w", point.From, err)
		}
		if set.Count() != len(want) {
			return fmt.Errorf("the set from %v counts %d users, want %d", point.From, set.Count(), len(want))
		}
		warnings = append(warnings, set.Coverage().Warnings...)
	}
	for _, warning := range warnings {
		if warning.Code != "unknown_event" && !slices.Contains(n.Tolerated, warning.Code) {
			return fmt.Errorf("an answer warns %v", warning)
		}
	}
	return nil
}
