package failuretest

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestNobodyLeavesALiveViewInASentinelFailover(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	f := startFleet(t, group)
	// It polls far more often than the others look for a loss, so it sees what the new primary lacks.
	watcher := start(t, group.Client(), rig.WithClock(f.ns.Clock), aggregator.WithFlushInterval(50*time.Millisecond))
	followers := map[string]*follower{active: follow(t, watcher, active), namedEvent: follow(t, watcher, "less*")}
	awaitEverybody := func() {
		t.Helper()
		for event, c := range followers {
			redistest.Eventually(t, generous, func() error { return c.hasSeen(f.ns.Model.Everybody(event), nil) })
		}
	}
	group.AwaitReplica()
	group.CutReplication()
	f.awaitRounds(5)
	f.stopLoad()
	awaitEverybody()
	wantReplicaBehind(t, &group.Shard, laneKey("i0", "plain:d20260102:0:active"))

	f.audit.stop()
	group.Failover()
	f.wantRepairs()
	f.markRound(1000)
	f.awaitExact()
	awaitEverybody()

	for event, c := range followers {
		redistest.Eventually(t, generous, func() error {
			f.ns.Clock.Advance(time.Minute)
			return c.hasSeen(f.ns.Model.Everybody(event), f.ns.Model.Everybody(event))
		})
	}
}

// follower notes all that a view's changes have said.
type follower struct {
	mu           sync.Mutex
	joined, left []string
}

func follow(t *testing.T, p *rig.Process, selector string) *follower {
	event, err := p.Matching(selector)
	testkit.Must(t, err)
	c, live := &follower{}, event.Live(aggregator.Last(time.Minute))
	go func() {
		for change, err := range live.Changes(t.Context()) {
			if err != nil {
				continue
			}
			c.mu.Lock()
			c.joined, c.left = append(c.joined, change.Joined...), append(c.left, change.Left...)
			c.mu.Unlock()
		}
	}()
	return c
}

// hasSeen says why it is not exactly these users who have joined and left, once each, or returns nil.
func (c *follower) hasSeen(joined, left []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	if !same(c.joined, joined) || !same(c.left, left) {
		return fmt.Errorf("%d users have joined and %d left, want %d and %d; left: %s", len(c.joined), len(c.left), len(joined), len(left), testkit.Some(c.left))
	}
	return nil
}
