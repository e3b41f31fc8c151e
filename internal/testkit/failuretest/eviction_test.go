package failuretest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestRepliesAboutDaysWarnOnceAnyKeyMayHaveBeenEvicted(t *testing.T) {
	t.Parallel()
	// No memory limit yet, so the day has a TTL when the evictions begin.
	server, clock := redistest.Real(t, "--maxmemory-policy", "volatile-lru"), config.NewManualClock(opening)
	p := start(t, server.Client(), withClock(clock), onDemand)
	p.deliver(active, "1")
	if codes := p.warnings(today); len(codes) > 0 {
		t.Errorf("before any eviction, warnings = %q", codes)
	}
	p.kill()
	server.Do("CONFIG", "SET", "maxmemory", memoryLimit)
	fillCache(t, server.Client(), 2*memoryLimit)
	next := start(t, server.Client(), withClock(clock))
	if codes := next.warnings(today); !slices.Contains(codes, "evicted") {
		t.Errorf("warnings = %q", codes)
	}
	next.kill()

	server.Do("CONFIG", "RESETSTAT") // as a restart or a failover does
	clock.Advance(10 * time.Minute)
	later := start(t, server.Client(), withClock(clock))
	if before, after := later.warnings(today), later.warnings(aggregator.Last(time.Minute)); !slices.Contains(before, "evicted") || len(after) > 0 {
		t.Errorf("a later process warns %q of the day and %q of the last minute", before, after)
	}
}

func TestAnUnknownEvictionPolicyIsLoggedOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t, "--maxmemory-policy", "volatile-lru")
	addACLUser(t, server, "-info")
	p := start(t, connectAsACLUser(t, server))
	redistest.Eventually(t, generous, func() error { // without any query
		if len(p.logged("policy is unknown")) == 0 {
			return errors.New("nothing is logged")
		}
		return nil
	})
	p.warnings(today)
	p.wantLoggedOnce("policy is unknown")

	embedded := start(t, redistest.Mini(t).Client())
	embedded.warnings(today)
	must(t, embedded.Forget(ctx, "1"))
	if lines := slices.Concat(embedded.logged("policy"), embedded.logged("replica")); len(lines) > 0 {
		t.Errorf("on the embedded Redis: %q", lines)
	}
}

func TestEvictionsFromAnEarlierUseOfTheServerAreNotWarnedOf(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--maxmemory-policy", "allkeys-lru")
	server.Do("SET", "filler", "x")
	server.Do("CONFIG", "SET", "maxmemory", 1)
	server.Do("CONFIG", "SET", "maxmemory", 0, "maxmemory-policy", "noeviction")
	p := start(t, server.Client())
	p.deliver(active, "1")
	if evicted, codes := server.Info("evicted_keys"), p.warnings(today); evicted == "0" || len(codes) > 0 {
		t.Errorf("after %s evictions, warnings = %q", evicted, codes)
	}
}
