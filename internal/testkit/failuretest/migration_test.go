package failuretest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestSlotsMigrateUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	f := startFleet(t, cluster)
	for _, lane := range []string{"i1", "n0", "meta"} {
		migration := cluster.BeginMigration(laneKey(lane, "state"))
		keys := migration.Remaining()
		migration.Move(keys[:len(keys)/2]...)
		awaitTurnedAway(t, migration.From, "TRYAGAIN")
		migration.Move(keys[len(keys)/2:]...)
		awaitTurnedAway(t, migration.From, "ASK")
		migration.Finish()
		f.audit.awaitAnswers()
	}
	f.finish()
	f.wantNoRepairs()
}

func awaitTurnedAway(t *testing.T, shard *redistest.Shard, code string) {
	t.Helper()
	awaitGrowth(t, code+" replies", 10, func() uint64 { return refusals(shard.Primary, code) })
}

func TestSlotMigratesWhileItsPagesArePacked(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	f := startFleet(t, cluster)
	plain := laneKey("i1", "plain:m20260102T1210:1:active")
	packed := laneKey("i1", "packed:m20260102T1210:1:active")

	f.ns.Clock.Advance(time.Minute)
	f.awaitDelivery()

	// Only this packer's clock has seen the minute close. The slot starts to move
	// between its read and its swap.
	var gate gate
	gate.shutFor(func(command redis.Cmder) bool { return namesKeys(command, "}:unpacked", plain) })
	packer := rig.Compactor(gated(&gate, cluster.Client()), func() time.Time { return f.ns.Clock.Now().Add(45 * time.Second) })
	stopPacking := repeat(t, 10*time.Millisecond, func() { _ = packer.Pack(ctx) }) // it may fail, but not lose anybody
	gate.awaitHeld(t, 1)
	migration := cluster.BeginMigration(plain)
	migration.Move(plain)
	gate.open()
	awaitTurnedAway(t, migration.From, "TRYAGAIN")
	f.audit.awaitFailure()
	for _, key := range migration.Remaining() {
		migration.Move(key)
	}
	migration.Finish()
	f.ns.Clock.Advance(time.Minute) // past the lease, in case the packer gave up

	redistest.Eventually(t, generous, func() error {
		if keys := keysLike(t, migration.To.Primary, laneKey("i1", "*:m20260102T1210:1:active")); !slices.Equal(keys, []string{packed}) {
			return fmt.Errorf("the page's keys are %q, want only the packed one", keys)
		}
		return nil
	})
	stopPacking()
	f.finish()
	f.wantNoRepairs()
}
