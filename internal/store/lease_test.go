package store_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestALeaseKeepsOthersOutUntilItIsEnded(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		ctx := t.Context()
		a.Mark("login", "1")
		testkit.Must(t, a.Store.TakeLease(ctx, store.KeepLease))
		testkit.WantError(t, b.Store.TakeLease(ctx, store.KeepLease), store.ErrNotYet)
		testkit.Must(t, b.Store.TakeLease(ctx, store.ReclaimLease))
		testkit.Must(t, b.Store.RenewLease(ctx, store.KeepLease))

		a.Store.EndLease(ctx, store.KeepLease)
		testkit.Must(t, b.Store.TakeLease(ctx, store.KeepLease))
	})
}

func TestALeaseFromFarInThePastOrTheFutureHasRunOut(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		a.Mark("login", "1")
		for _, offset := range []time.Duration{-time.Hour, time.Hour} {
			testkit.Must(t, a.Server.Do("HSET", a.Store.Keys.Meta(), "keep_lease", time.Now().Add(offset).Unix()).Err())
			if err := a.Store.TakeLease(t.Context(), store.KeepLease); err != nil {
				t.Errorf("a lease that was taken %v from now: %v", offset, err)
			}
		}
	})
}

func TestALeaseDoesNotBringALostMetaBack(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		testkit.WantError(t, a.Store.RenewLease(t.Context(), store.KeepLease), store.ErrNotYet)
		if exists := testkit.Get(a.Server.Do("EXISTS", a.Store.Keys.Meta()).Bool())(t); exists {
			t.Error("the lease has created a meta")
		}
	})
}
