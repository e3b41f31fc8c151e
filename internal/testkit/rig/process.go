package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// Process is an aggregator that stands for one process of an app. The methods
// that return no error fail the test, so call those from its goroutine.
type Process struct {
	*aggregator.Aggregator
	Client redis.UniversalClient
	// Hook is on Client if [Namespace.Start] made that, and is nil otherwise.
	Hook *redistest.Interceptor

	t    testing.TB
	logs *observer.ObservedLogs
}

// Start returns a process that flushes only when it is told to, unless the options say otherwise.
// It is killed when the test ends, and its log is shown if the test has failed.
func Start(t testing.TB, client redis.UniversalClient, options ...aggregator.Option) *Process {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	defaults := []aggregator.Option{aggregator.WithFlushInterval(time.Hour), aggregator.WithLogger(zap.New(core))}
	agg, err := aggregator.New(client, append(defaults, options...)...)
	testkit.Must(t, err)

	p := &Process{Aggregator: agg, Client: client, t: t, logs: logs}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() && logs.Len() > 0 {
			t.Logf("a process logged:\n%s", strings.Join(p.Logged(), "\n"))
		}
	})
	return p
}

// WithClock has a process go by a clock other than the machine's.
func WithClock(clock config.Clock) aggregator.Option {
	return func(c *config.Config) { c.Clock = clock }
}

// Kill stops the process without its final flush.
func (p *Process) Kill() {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.Close(cancelled)
}

// In returns the handle of an event or a pattern.
func (p *Process) In(selector string) *aggregator.Event {
	p.t.Helper()
	return testkit.Get(p.Matching(selector))(p.t)
}

// MarkAll marks users in an event, and leaves the marks pending.
func (p *Process) MarkAll(event string, ids ...string) {
	p.t.Helper()
	testkit.Must(p.t, p.MarkBatch(aggregator.Marks{Event: event, IDs: ids}))
}

// Deliver marks users in an event, and flushes until that succeeds.
func (p *Process) Deliver(event string, ids ...string) {
	p.t.Helper()
	p.MarkAll(event, ids...)
	redistest.Eventually(p.t, time.Minute, func() error { return p.Flush(context.Background()) })
}

// Users lists the users of an event or a pattern.
func (p *Process) Users(ctx context.Context, selector string, window aggregator.Window) ([]string, error) {
	event, err := p.Matching(selector)
	if err != nil {
		return nil, err
	}
	set, err := event.Active(ctx, window)
	if err != nil {
		return nil, err
	}
	ids, err := IDs(set)
	if err == nil && len(ids) != set.Count() {
		return nil, fmt.Errorf("a set of %d users lists %d", set.Count(), len(ids))
	}
	return ids, err
}

// Logged returns the lines of the log that have all the words. A line starts with its level.
func (p *Process) Logged(words ...string) []string {
	var lines []string
	for _, entry := range p.logs.All() {
		line := fmt.Sprint(entry.Level, " ", entry.Message, " ", entry.ContextMap())
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// WantLoggedOnce checks that one line of the log has all the words.
func (p *Process) WantLoggedOnce(words ...string) {
	p.t.Helper()
	if lines := p.Logged(words...); len(lines) != 1 {
		p.t.Errorf("logged %q with %q, want one line", lines, words)
	}
}

// Querier is a process, which answers for the default event, or the handle of an event.
type Querier interface {
	Active(context.Context, aggregator.Window) (*aggregator.Set, error)
	Count(context.Context, aggregator.Window) (aggregator.Count, error)
}

// WantUsers checks the list of a window's users, in any order, and their count.
func WantUsers(t testing.TB, q Querier, window aggregator.Window, want ...string) {
	t.Helper()
	set := testkit.Get(q.Active(context.Background(), window))(t)
	testkit.Must(t, testkit.SameUsers(testkit.Get(IDs(set))(t), want))
	if count := testkit.Get(q.Count(context.Background(), window))(t); count.Users != len(want) {
		t.Fatalf("count = %d, want %d", count.Users, len(want))
	}
}

// Warnings returns the codes of the warnings that come with a window's count.
func Warnings(t testing.TB, q Querier, window aggregator.Window) []string {
	t.Helper()
	return Codes(testkit.Get(q.Count(context.Background(), window))(t).Warnings)
}

// Codes returns those of some warnings.
func Codes(warnings []aggregator.Warning) (codes []string) {
	for _, warning := range warnings {
		codes = append(codes, warning.Code)
	}
	return codes
}

// IDs lists a set.
func IDs(set *aggregator.Set) ([]string, error) {
	ids := make([]string, 0, set.Count())
	for id, err := range set.IDs(context.Background()) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}
