package failuretest

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestMarksForADateThatRunsElsewhereAreSentAgainAfterAFailover(t *testing.T) {
	t.Parallel()
	// It is 15:00 in Shanghai, and 23:00 of the day before in Los Angeles.
	now := time.Date(2026, 1, 2, 7, 0, 0, 0, time.UTC)
	clock := rig.WithClock(config.NewManualClock(now))
	date := now.In(testkit.Get(time.LoadLocation("America/Los_Angeles"))(t))
	group := redistest.Sentinel(t)
	p := start(t, group.Client(), clock, aggregator.WithZone(testkit.Get(time.LoadLocation("Asia/Shanghai"))(t)))
	testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{On: date, IDs: rig.Crowd(0)}))
	group.AwaitReplica()

	group.CutReplication()
	lost := []string{"5000", "5000000", "ann"}
	testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{On: date, IDs: lost}))
	wantReplicaBehind(t, &group.Shard, laneKey("i0", "plain:d20260101:0:active"))
	group.Failover()
	awaitRepair(t, p)

	reader, yesterday := start(t, group.Primary.Client(), clock), aggregator.Period("yesterday")
	redistest.Eventually(t, time.Minute, func() error {
		ids, err := reader.Users(ctx, active, yesterday)
		if err != nil {
			return err
		}
		if warnings := rig.Warnings(t, reader, yesterday); len(warnings) > 0 {
			return fmt.Errorf("the answer warns %v", warnings)
		}
		return testkit.SameUsers(ids, append(rig.Crowd(0), lost...))
	})
	rig.WantUsers(t, reader, aggregator.Period("today"))
}
