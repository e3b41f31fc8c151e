package store_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// countScript only counts itself. Given true, it then takes that back, as a failover would.
var countScript = store.NewScript(store.ExpiryLua, store.SessionLua, `
	local session = openSession()
	local isUndone = takeArgs(1) == '1'
	if not session.isCurrent then return redis.error_reply(STALE) end
	local receipt = session.count()
	if isUndone then call('DECR', session.receiptKey) end
	return {receipt}`)

func countIn(t *testing.T, session *store.Session, isUndone bool) error {
	return session.RunOne(t.Context(), session.Call(countScript, nil, isUndone))
}

func wantStale(t *testing.T, err error) {
	t.Helper()
	if !redisrun.IsStale(err) {
		t.Errorf("got %v, want the script to be refused as stale", err)
	}
}

func TestASessionStopsOnceRedisHasLostOneOfItsScripts(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		session := a.Store.NewSession(0, store.NewToken(), time.Minute)
		testkit.Must(t, countIn(t, session, false))
		testkit.Must(t, countIn(t, session, true))
		wantStale(t, countIn(t, session, false))
	})
}

func TestASessionStopsOnceAGuardedFieldHasChanged(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		a.Mark("login", "1")
		session := a.Store.NewSession(0, store.NewToken(), time.Minute)
		session.SetGuards(store.GuardEraseVersion(""))
		testkit.Must(t, countIn(t, session, false))

		testkit.Must(t, a.Server.Do("HSET", a.Store.Keys.State(0), "erased", "7").Err())
		wantStale(t, countIn(t, session, false))

		session.SetGuards(store.GuardEraseVersion("7"))
		testkit.Must(t, countIn(t, session, false))
		if session.Receipt != 2 {
			t.Errorf("the receipt is %d, want 2, since a refused script is not counted", session.Receipt)
		}
	})
}

func TestAFailoverInsideAPipelineBreaksOnlyItsSession(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		split := a.Store.NewSession(0, store.NewToken(), time.Minute)
		whole := a.Store.NewSession(0, store.NewToken(), time.Minute)
		results := a.Store.RunInSessions(t.Context(), []*store.Session{split, whole, split}, []redisrun.Call{
			split.Call(countScript, nil, true),
			whole.Call(countScript, nil, false),
			split.Call(countScript, nil, false),
		})
		wantStale(t, results[0].Err)
		testkit.Must(t, results[1].Err)
		wantStale(t, results[2].Err)
		wantStale(t, countIn(t, split, false))
	})
}
