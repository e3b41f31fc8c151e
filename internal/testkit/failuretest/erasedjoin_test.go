package failuretest

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// After a cut, a client of a cluster reaches some shards before others.
func TestJoinsWaitForTheEraseLogButNotForEver(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	eraser, p := ns.Start(), ns.Start()
	awaitConnected := func(id string, want bool) {
		t.Helper()
		redistest.Eventually(t, generous, func() error {
			if is, err := eraser.IsActive(ctx, aggregator.Connected(), id); err != nil || is != want {
				return fmt.Errorf("%s is connected: %v, %v", id, is, err) //nolint:errorlint // err is mostly nil
			}
			return nil
		})
	}
	p.ConnectString("bob")
	awaitConnected("bob", true)

	p.Hook.CutAll()
	p.ConnectString("ann@example")
	p.ConnectString("carl")
	testkit.Must(t, eraser.Forget(ctx, "ann@example"))

	var offers atomic.Int64
	var wasStored atomic.Bool
	p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		if !redistest.Touches(commands, "{conn}") {
			return redistest.Cut(commands)
		}
		err := send()
		if redistest.Touches(commands, "ann@example") && offers.Add(1) <= 2 {
			isStored, _ := eraser.IsActive(ctx, aggregator.Connected(), "ann@example")
			wasStored.CompareAndSwap(false, isStored)
		}
		return err
	})
	awaitConnected("carl", true)
	if wasStored.Load() {
		t.Error("the erased user was connected again as soon as the erase log could not be read")
	}

	p.Hook.Clear()
	testkit.Must(t, p.Flush(ctx))
	awaitConnected("ann@example", false)
}
