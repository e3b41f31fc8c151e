package failuretest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestRepliesAboutDaysWarnOnceAnyKeyMayHaveBeenEvicted(t *testing.T) {
	t.Parallel()
	// No memory limit yet, so the day has a TTL when the evictions begin.
	server, clock := redistest.Real(t, "--maxmemory-policy", "volatile-lru"), config.NewManualClock(opening)
	server.Breaks(redistest.WholeJournal, redistest.ListedForPacking) // whose keys may be evicted
	p := start(t, server.Client(), rig.WithClock(clock), onDemand)
	p.Deliver(active, "1")
	if codes := rig.Warnings(t, p, today); len(codes) > 0 {
		t.Errorf("before any eviction, warnings = %q", codes)
	}
	p.Kill()
	server.Do("CONFIG", "SET", "maxmemory", memoryLimit)
	fillCache(t, server.Client(), 2*memoryLimit)
	next := start(t, server.Client(), rig.WithClock(clock))
	if codes := rig.Warnings(t, next, today); !slices.Contains(codes, "evicted") {
		t.Errorf("warnings = %q", codes)
	}
	next.Kill()

	server.Do("CONFIG", "RESETSTAT") // as a restart or a failover does
	clock.Advance(10 * time.Minute)
	later := start(t, server.Client(), rig.WithClock(clock))
	if before, after := rig.Warnings(t, later, today), rig.Warnings(t, later, aggregator.Last(time.Minute)); !slices.Contains(before, "evicted") || len(after) > 0 {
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
		if len(p.Logged("policy is unknown")) == 0 {
			return errors.New("nothing is logged")
		}
		return nil
	})
	rig.Warnings(t, p, today)
	p.WantLoggedOnce("policy is unknown")

	embedded := start(t, redistest.Mini(t).Client())
	rig.Warnings(t, embedded, today)
	testkit.Must(t, embedded.Forget(ctx, "1"))
	if lines := slices.Concat(embedded.Logged("policy"), embedded.Logged("replica")); len(lines) > 0 {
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
	p.Deliver(active, "1")
	if evicted, codes := server.Info("evicted_keys"), rig.Warnings(t, p, today); evicted == "0" || len(codes) > 0 {
		t.Errorf("after %s evictions, warnings = %q", evicted, codes)
	}
}
