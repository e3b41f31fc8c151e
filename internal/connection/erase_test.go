package connection_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// gateway has sessions and an eraser that do nothing by themselves. Its actor's erases reach only history.
type gateway struct {
	*rig.Actor
	t        *testing.T
	sessions *connection.Sessions
	eraser   *connection.Eraser
}

func newGateway(t *testing.T, server *redistest.Server) *gateway {
	actor := rig.NewActor(t, server)
	holders := connection.NewHolders(actor.Store, config.Default().Connections)
	t.Cleanup(holders.Close)
	eraser := connection.NewEraser(holders)
	eraser.SetPatience(0)
	sessions := connection.NewSessions(holders, eraser, func(map[string][]string) error { return nil })
	return &gateway{Actor: actor, t: t, sessions: sessions, eraser: eraser}
}

func pairsIn(event string, ids ...string) (pairs []connection.Pair) {
	for _, id := range ids {
		pairs = append(pairs, connection.Pair{Event: event, User: id})
	}
	return pairs
}

func (g *gateway) tryJoin(session string, pairs []connection.Pair) error {
	_, err := g.sessions.Update(g.t.Context(), session, time.Hour, pairs, nil)
	return err
}

func (g *gateway) join(session, event string, ids ...string) {
	g.t.Helper()
	testkit.Must(g.t, g.tryJoin(session, pairsIn(event, ids...)))
}

func (g *gateway) wantConnected(event string, want ...string) {
	g.t.Helper()
	have := testkit.Get(g.Client.SMembers(g.t.Context(), g.Store.Keys.Connected(event)).Result())(g.t)
	testkit.Must(g.t, testkit.SameUsers(have, want))
}

func (g *gateway) wantNotInStream(text string) {
	g.t.Helper()
	entries := testkit.Get(g.Client.XRange(g.t.Context(), g.Store.Keys.ConnectionChanges(), "-", "+").Result())(g.t)
	if strings.Contains(fmt.Sprint(entries), text) {
		g.t.Errorf("the stream has %q", text)
	}
}

// nextMillisecond waits until a join and an erase can be told apart by their times.
func nextMillisecond() { time.Sleep(time.Millisecond) }

func TestSessionsAreRefusedPastTheirLimitsAndNothingChanges(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		g := newGateway(t, server)
		g.sessions.SetLimits(connection.Limits{Holders: 2, Pairs: 600, AllPairs: 700})
		testkit.WantError(t, g.tryJoin("a", pairsIn("room", testkit.Numbers(0, 601)...)), fault.ErrLimitExceeded, "600 users")
		g.wantConnected("room")

		full := testkit.Numbers(0, 600)
		g.join("a", "room", full...)
		g.join("a", "room", full...)
		testkit.WantError(t, g.tryJoin("a", pairsIn("other", "0")), fault.ErrLimitExceeded, "600 users")
		testkit.WantError(t, g.tryJoin("b", pairsIn("other", full[:101]...)), fault.ErrLimitExceeded, "700 connections")
		g.join("b", "other", "ann")
		testkit.WantError(t, g.tryJoin("c", nil), fault.ErrLimitExceeded, "2 sessions")
		g.wantConnected("other", "ann")

		testkit.Must(t, g.sessions.End(t.Context(), "a"))
		g.join("c", "room", "bob")
		g.wantConnected("room", "bob")

		// Leaves of users who are not there let one large call pass a limit, and no second one.
		strangers := pairsIn("room", testkit.Names("stranger", 0, 700)...)
		testkit.Get(g.sessions.Update(t.Context(), "c", 0, pairsIn("room", full...), strangers))(t)
		_, err := g.sessions.Update(t.Context(), "c", 0, pairsIn("other", full...), strangers)
		testkit.WantError(t, err, fault.ErrLimitExceeded, "600 users")
		g.wantConnected("other", "ann")
	})
}

// A gateway goes by seq, so that must stay behind however much of the call Redis has taken.
func TestAFirstCallThatFailsHalfWayLeavesSeqBehind(t *testing.T) {
	t.Parallel()
	g := newGateway(t, redistest.Real(t))
	users := testkit.Names("user", 0, 1200)
	redistest.Intercept(g.Client).Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, users[len(users)-1]) {
			return redistest.Cut(commands)
		}
		return send()
	})
	testkit.WantError(t, g.tryJoin("first", pairsIn("room", users...)), fault.ErrUnavailable)
	g.wantConnected("room", users[:1000]...)
	if second := testkit.Get(g.sessions.Update(t.Context(), "first", 0, nil, nil))(t); second.Seq != 1 {
		t.Fatalf("seq = %d after a failed call and a whole one", second.Seq)
	}

	g.join("next", "room", users[900:1100]...)
	testkit.Must(t, g.sessions.End(t.Context(), "first"))
	g.wantConnected("room", users[900:1100]...)
}

func TestErasesOfAnySizeReachHoldersOfAnySize(t *testing.T) {
	t.Parallel()
	g := newGateway(t, redistest.Real(t))
	stay, few, many := testkit.Names("stay", 0, 700), testkit.Names("few", 0, 50), testkit.Names("many", 0, 600)
	for _, ids := range [][]string{stay, few, many} {
		g.join("large", "hall", ids...)
		g.join("large", "dropped", ids...)
	}
	// There are more events and holders than a page of either takes.
	for i := range 1100 {
		g.join("small"+strconv.Itoa(i%600), "room:"+strconv.Itoa(i), "stay", "everywhere", few[i%len(few)], many[i%len(many)])
	}
	g.join("last", "zone", "one")

	for prefix, ids := range map[string][]string{"one": {"one"}, "everywhere": {"everywhere"}, "few": few, "many": many} {
		known := map[string]bool{}
		testkit.Must(t, g.eraser.Erase(t.Context(), "", append([]string{"nobody"}, ids...), known))
		if len(known) != len(ids) {
			t.Errorf("%d of %q were known, want %d", len(known), prefix, len(ids))
		}
		g.wantNotInStream("\t" + prefix)
	}
	testkit.Must(t, g.eraser.Erase(t.Context(), "hall", stay[:30], nil))
	testkit.Must(t, g.eraser.Drop(t.Context(), "dropped"))
	g.wantConnected("hall", stay[30:]...)
	g.wantConnected("dropped")
	g.wantConnected("zone")
	for i := range 1100 {
		g.wantConnected("room:"+strconv.Itoa(i), "stay")
	}
}

func TestAnUnfinishedEraseEndsOnlyTheConnectionsFromBeforeIt(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		g := newGateway(t, server)
		for _, event := range []string{"a", "b", "dropped"} {
			g.Mark(event, "1")
			g.join("s", event, "ann@example", "7", "again", "scoped", "stays")
		}
		nextMillisecond()
		testkit.Must(t, errors.Join(
			g.Admin.Erase(t.Context(), "", nil, "ann@example", "7", "again"),
			g.Admin.Erase(t.Context(), "a", nil, "scoped"),
			g.Admin.Drop(t.Context(), "dropped")))
		g.join("s", "a", "again")
		g.join("other", "dropped", "later")

		// At first the erases are left to whoever has begun them.
		g.eraser.SetPatience(time.Minute)
		testkit.WantError(t, g.eraser.FinishOthers(t.Context()), store.ErrNotYet)
		g.wantConnected("b", "ann@example", "7", "again", "scoped", "stays")

		g.eraser.SetPatience(0)
		testkit.Must(t, g.eraser.FinishOthers(t.Context()))
		g.wantConnected("a", "again", "stays")
		g.wantConnected("b", "scoped", "stays")
		g.wantConnected("dropped", "later")
		g.wantNotInStream("ann@example")
	})
}

func TestAFinishedEraseIsNotSearchedForAgain(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		g, other := newGateway(t, server), newGateway(t, server)
		g.join("s", "room", "ann", "bob")
		testkit.Must(t, g.Admin.Erase(t.Context(), "", nil, "ann"))
		testkit.Must(t, g.eraser.Erase(t.Context(), "", []string{"ann"}, nil))

		redistest.Intercept(other.Client).Set(func(commands []redis.Cmder, send func() error) error {
			if redistest.Touches(commands, "{conn}:holder:") {
				t.Error("the holders were read")
			}
			return send()
		})
		testkit.Must(t, other.eraser.FinishOthers(t.Context()))

		// Until it hears of another erase, the process does not even ask.
		sent := redistest.Record(other.Client)
		testkit.Must(t, other.eraser.FinishOthers(t.Context()))
		if trips := sent.RoundTrips(); trips != 0 {
			t.Errorf("a process that has heard nothing made %d round trips", trips)
		}
	})
}

func TestAnEraseDoesNotMakeAViewLoadAgain(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.join("room", "ann", "bob")
		view := r.mirror("room", connection.Union)
		r.pass(time.Second)
		r.hook.Set(func(commands []redis.Cmder, send func() error) error {
			if redistest.Touches(commands, "{conn}:users:room") {
				t.Error("the room was loaded again")
			}
			return send()
		})
		testkit.Must(t, connection.NewEraser(r.holders).Erase(r.ctx, "", []string{"ann"}, nil))
		if entries := r.client.XRange(r.ctx, r.other.Keys.ConnectionChanges(), "-", "+").Val(); len(entries) > 0 {
			t.Errorf("the stream still has %v", entries)
		}
		r.pass(time.Second)
		view.want([]string{"bob"}, []string{"ann"})
	})
}

// BenchmarkErase erases users among a million connections, in 10,000 events and 20 holders.
func BenchmarkErase(b *testing.B) {
	ns := rig.New(b, redistest.Real(b), rig.Config{})
	holders := connection.NewHolders(ns.StoreOn(ns.Client), config.Default().Connections)
	defer holders.Close()
	defer ns.Client.FlushAll(context.Background()) // checking a million pairs would take longer than the benchmark
	for holder := range 20 {
		batch := connection.Batch{Holder: connection.SessionHolder(strconv.Itoa(holder)), Lease: time.Hour}
		for id := holder; id < 1_000_000; id += 20 {
			batch.Join = append(batch.Join, connection.Pair{Event: "room:" + strconv.Itoa(id%10_000), User: strconv.Itoa(id)})
		}
		testkit.Get(holders.Apply(b.Context(), batch))(b)
	}
	eraser := connection.NewEraser(holders)
	next := 0
	for _, users := range []int{1, 100, 1000, 100_000} {
		b.Run(strconv.Itoa(users), func(b *testing.B) {
			for b.Loop() {
				testkit.Must(b, eraser.Erase(b.Context(), "", testkit.Numbers(next, users), nil))
				next += users
			}
		})
	}
}
