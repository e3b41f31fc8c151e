package failuretest

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnAnswerWithAMaximumAgeIsWholeOrWarnsAfterRedisHasLostItsData(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := rig.New(t, server, rig.Config{})
	writer, p := ns.Start(), ns.Start()
	ns.Deliver(writer, active, 0, "1", "ada")
	ns.Deliver(writer, active, 30*time.Minute, "2", "bob")
	writer.Kill()
	wantWholeOrWarning := func(window aggregator.Window, users int) (warns bool) {
		t.Helper()
		count := testkit.Get(p.CountCached(ctx, window, time.Minute))(t)
		warns = slices.Contains(rig.Codes(count.Warnings), "data_lost")
		if count.Users != users && !warns {
			t.Errorf("%d users in %+v, want %d or a warning", count.Users, count.Coverage, users)
		}
		return warns
	}
	wantWholeOrWarning(aggregator.Last(5*time.Minute), 2)
	wantWholeOrWarning(aggregator.Last(5*time.Minute), 2)

	server.Kill()
	server.Start()
	wantWholeOrWarning(aggregator.Last(5*time.Minute), 2)
	if !wantWholeOrWarning(aggregator.Last(time.Hour), 4) {
		t.Error("a window that was never read is whole though Redis has lost it")
	}
	wantWholeOrWarning(aggregator.Last(time.Hour), 4)
	wantWholeOrWarning(aggregator.Last(5*time.Minute), 2)
}

func TestAnAnswerWithAMaximumAgeNeedsOnlyItsOwnShards(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	out, p := dataShard(t, cluster), start(t, cluster.Client())
	ids := sparseInEveryLane(0)
	p.Deliver(active, ids...)
	lane := slices.IndexFunc(ids, func(id string) bool {
		return cluster.ShardFor(laneKey(bitpage.LaneOf(id).String(), "state")) != out
	})
	out.Primary.Do("CONFIG", "SET", "save", "3600 1")
	out.Primary.Stop()
	defer cluster.AwaitAgreement()
	defer out.Primary.Start()

	presence := testkit.Get(p.CheckCached(ctx, aggregator.Period("today"), ids[lane:lane+1], time.Minute))(t)
	if !presence.Active[ids[lane]] {
		t.Errorf("user %s is not found", ids[lane])
	}
	_, err := p.CountCached(ctx, aggregator.Period("today"), time.Minute)
	testkit.WantError(t, err, aggregator.ErrUnavailable)
}
