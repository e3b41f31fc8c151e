package failuretest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const (
	generous = 60 * time.Second

	active = aggregator.DefaultEvent
)

var (
	ctx = context.Background()

	// opening is where every test's clock starts, so that key names are known.
	opening = time.Date(2026, 1, 2, 12, 10, 0, 0, time.UTC)
	today   = aggregator.Period("today")
	// tiers cover the same marks, from minute, hour and day buckets.
	tiers = []aggregator.Window{
		aggregator.Between(opening, opening.Add(30*time.Minute)),
		aggregator.Between(opening.Truncate(time.Hour), opening.Truncate(time.Hour).Add(time.Hour)),
		today,
	}

	// onDemand makes a process flush only when it is told to, or to repair.
	onDemand = aggregator.WithFlushInterval(time.Hour)
)

func laneKey(lane, name string) string { return "rollcall:{" + lane + "}:" + name }

// process is an aggregator and what it has logged.
type process struct {
	*aggregator.Aggregator
	t    *testing.T
	logs *observer.ObservedLogs
}

func start(t *testing.T, rdb redis.UniversalClient, opts ...aggregator.Option) *process {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	defaults := []aggregator.Option{aggregator.WithLogger(zap.New(core)), withClock(config.NewManualClock(opening))}
	agg, err := aggregator.New(rdb, append(defaults, opts...)...)
	must(t, err)
	p := &process{agg, t, logs}
	t.Cleanup(func() {
		if p.kill(); t.Failed() && logs.Len() > 0 {
			t.Logf("a process logged:\n%s", strings.Join(p.logged(), "\n"))
		}
	})
	return p
}

func withClock(clock config.Clock) aggregator.Option {
	return func(c *config.Config) { c.Clock = clock }
}

// kill stops the process without its final flush.
func (p *process) kill() {
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_ = p.Close(cancelled)
}

func (p *process) mark(event string, ids ...string) {
	p.t.Helper()
	must(p.t, p.MarkBatch(aggregator.Marks{Event: event, IDs: ids}))
}

// deliver marks the users and flushes until that succeeds.
func (p *process) deliver(event string, ids ...string) {
	p.t.Helper()
	p.mark(event, ids...)
	redistest.Eventually(p.t, generous, func() error { return p.Flush(ctx) })
}

// logged returns the log lines that have all the words.
func (p *process) logged(words ...string) []string {
	var lines []string
	for _, entry := range p.logs.All() {
		line := fmt.Sprint(entry.Level, " ", entry.Message, " ", entry.ContextMap())
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// awaitFailedFlushes returns after so many more of them.
func (p *process) awaitFailedFlushes(more uint64) {
	p.t.Helper()
	awaitGrowth(p.t, "failed flushes", more, func() uint64 { return p.Stats().FailedFlushes })
}

// users lists an event's users. It is safe on any goroutine.
func (p *process) users(ctx context.Context, event string, window aggregator.Window) ([]string, error) {
	handle, err := p.Event(event)
	if err != nil {
		return nil, err
	}
	set, err := handle.Active(ctx, window)
	if err != nil {
		return nil, err
	}
	ids := make([]string, 0, set.Count())
	for id, err := range set.IDs(ctx) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if len(ids) != set.Count() {
		return nil, fmt.Errorf("a set of %d users lists %d", set.Count(), len(ids))
	}
	return ids, nil
}

// holds says why an event's users are not exactly these in every tier, or returns nil.
func (p *process) holds(event string, want ...string) error {
	for tier, window := range tiers {
		ids, err := p.users(ctx, event, window)
		if err != nil {
			return err
		}
		if missing, extra := without(want, ids), without(ids, want); len(missing)+len(extra) > 0 || len(ids) != len(want) {
			return fmt.Errorf("%s in tier %d has %d users, want %d: missing %s, extra %s", event, tier, len(ids), len(want), some(missing), some(extra))
		}
	}
	return nil
}

// holdsBeside is holds while a lane is out in which the event has no user. Any
// lane that has sheets may have some, so only a question about given users can do without it.
func (p *process) holdsBeside(event string, want ...string) error {
	err := p.holds(event, want...)
	if !errors.Is(err, aggregator.ErrUnavailable) {
		return err
	}
	handle, err := p.Event(event)
	if err != nil {
		return err
	}
	for tier, window := range tiers {
		presence, err := handle.Check(ctx, window, want)
		if err != nil {
			return err
		}
		if missing := slices.DeleteFunc(slices.Clone(want), func(id string) bool { return presence.Active[id] }); len(missing) > 0 {
			return fmt.Errorf("%s in tier %d lacks %s", event, tier, some(missing))
		}
	}
	return nil
}

func (p *process) await(event string, want ...string) {
	p.t.Helper()
	redistest.Eventually(p.t, generous, func() error { return p.holds(event, want...) })
}

func (p *process) wantUnavailable() {
	p.t.Helper()
	if count, err := p.Count(ctx, today); !errors.Is(err, aggregator.ErrUnavailable) {
		p.t.Fatalf("count = %d, %v; want ErrUnavailable", count.Users, err)
	}
}

func (p *process) warnsOfLoss(window aggregator.Window) bool {
	p.t.Helper()
	var count aggregator.Count
	redistest.Eventually(p.t, generous, func() (err error) {
		count, err = p.Count(ctx, window)
		return err
	})
	return slices.ContainsFunc(count.Warnings, func(w aggregator.Warning) bool { return w.Code == "data_lost" })
}

// reportsRepair says why a repair has not been both counted and logged, or returns nil.
func (p *process) reportsRepair() error {
	if counted, logged := p.Stats().Repairs, len(p.logged("may have lost acknowledged writes")); counted == 0 || counted != uint64(logged) {
		return fmt.Errorf("%d repairs were counted and %d logged", counted, logged)
	}
	return nil
}

// numbers returns count small IDs in a row.
func numbers(first, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.Itoa(first + i)
	}
	return ids
}

// uuids returns a distinct text ID for each of count numbers in a row.
func uuids(first, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("%08x-7c1e-4b52-9d3a-%012x", uint32(first+i)*2654435761, first+i)
	}
	return ids
}
