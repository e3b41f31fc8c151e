// Package aggregatortest lets an app test its handlers and jobs without a
// Redis server, and without waiting for time to pass.
package aggregatortest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

// New returns an aggregator on an in-memory Redis of its own, and the clock
// that it goes by, at the real time. Both are cleaned up when the test ends.
// Warnings and errors go to the test's log, unless an option names another logger.
func New(t testing.TB, opts ...aggregator.Option) (*aggregator.Aggregator, *Clock) {
	t.Helper()
	return NewAt(t, time.Now(), opts...)
}

// NewAt is [New] with the clock at a given time, for tests about calendar days.
func NewAt(t testing.TB, now time.Time, opts ...aggregator.Option) (*aggregator.Aggregator, *Clock) {
	t.Helper()
	clock := &Clock{t: t, manual: config.NewManualClock(now), redis: miniredis.RunT(t)}
	clock.redis.SetTime(now) // the leases of arrivals go by Redis's clock
	// Keys expire before the aggregator hears of a jump, since what it then writes is as of the new time.
	expiredUntil := now
	var expiring sync.Mutex
	clock.manual.OnJump(func() {
		expiring.Lock()
		defer expiring.Unlock()
		now := clock.Now()
		clock.redis.FastForward(now.Sub(expiredUntil))
		clock.redis.SetTime(now)
		expiredUntil = now
	})
	rdb := redis.NewClient(&redis.Options{Addr: clock.redis.Addr(), Protocol: 2})
	t.Cleanup(func() { _ = rdb.Close() })

	logToTest := aggregator.WithLogger(zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel)))
	useClock := func(c *config.Config) {
		c.Clock = clock.manual
		c.Connections.ManualLeases = true
		c.OnConsumers = func(consumers config.Consumers) { clock.consumers = consumers }
	}
	opts = slices.Concat([]aggregator.Option{logToTest}, opts, []aggregator.Option{useClock})
	agg, err := aggregator.New(rdb, opts...)
	if err != nil {
		t.Fatalf("aggregatortest: %v", err)
	}
	clock.agg = agg
	t.Cleanup(func() {
		if err := agg.Close(context.Background()); err != nil {
			t.Errorf("aggregatortest: %v", err)
		}
	})
	if _, err := agg.Settings(t.Context()); err != nil {
		t.Fatalf("aggregatortest: %v", err)
	}
	return agg, clock
}

// Clock moves only when it is told to. It is safe for concurrent use.
type Clock struct {
	t         testing.TB
	manual    *config.ManualClock
	redis     *miniredis.Miniredis
	agg       *aggregator.Aggregator
	consumers config.Consumers
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return c.manual.Now() }

// Advance delivers pending marks, moves the clock on, lets what has expired
// meanwhile go, and brings every Watcher and live view up to date, with
// their changes ready to be taken. Advance(0) does that without moving the clock.
//
// Connections go by the clock too. An open one is marked in each minute that passes,
// a user leaves once the grace after their last one has passed, and a session when its time has.
//
// It also returns only once the running calls of Arrivals have handled all that is
// due, so a handler must not call it. See [Clock.AwaitConsumers].
func (c *Clock) Advance(d time.Duration) {
	_ = c.agg.Flush(context.Background()) // as with a regular flush, refusals show in Stats
	// Arrivals are handled before the time passes, as they would be by a running worker.
	c.handleArrivals()
	// A running process renews its receipts. If they expired, it would suspect a loss.
	for _, key := range c.redis.Keys() {
		if strings.Contains(key, "}:receipt:") {
			c.redis.SetTTL(key, c.redis.TTL(key)+d)
		}
	}
	c.manual.Advance(d - c.keepConsumersUp(d))
	c.handleArrivals()
}
