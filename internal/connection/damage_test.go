package connection_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestACopyThatWasLoadedWithoutAStateKeepsNobodyForGood(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.holders.Close() // so that only the next call finds the damage
		r.join("room", "ann", "gone")
		m := r.mirror("room", connection.Union)
		testkit.Must(t, r.client.Del(r.ctx, r.other.Keys.ConnectionState()).Err())
		r.pass(time.Second)

		r.join("room", "ann")
		r.pass(2 * copyLease)
		m.want([]string{"ann"}, []string{"gone"})
	})
}

func TestEvictedUsersOfAnEventAreSentAgainAfterAJoin(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p := f.start()
		p.ConnectString("ann")
		f.pass(aMoment)
		testkit.Must(t, f.admin.Del(t.Context(), connectionKeys+"users:active").Err())
		p.ConnectString("bob")
		f.pass(4 * time.Second)
		f.want("ann", "bob")
	})
}

func TestAReaderFindsThatTheUsersOfAnEventWereEvicted(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.join("room", "ann")
		testkit.Must(t, r.client.Del(r.ctx, r.other.Keys.Connected("room")).Err())
		if !r.want("room").IsRecovering {
			t.Error("an answer that lacks users does not say so")
		}
		r.join("room", "ann")
		r.want("room", "ann")
	})
}

func TestAnEraseFindsAUserWhoseEventWasEvicted(t *testing.T) {
	t.Parallel()
	g := newGateway(t, redistest.Mini(t))
	g.join("gateway", "room", "ann")
	testkit.Must(t, g.Client.Del(t.Context(), g.Store.Keys.Connected("room")).Err())
	testkit.Must(t, g.eraser.Erase(t.Context(), "", []string{"ann"}, nil))
	if keys := redistest.Keys(t, g.Client, g.Store.Keys.HeldBy("*")); len(keys) > 0 {
		t.Errorf("%v still has the user", keys)
	}
}
