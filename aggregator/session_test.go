package aggregator_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func usersIn(event string, ids ...string) []aggregator.SessionUsers {
	return []aggregator.SessionUsers{{Event: event, IDs: ids}}
}

func joining(event string, ids ...string) aggregator.SessionUpdate {
	return aggregator.SessionUpdate{Join: usersIn(event, ids...)}
}

var renewal aggregator.SessionUpdate

// callSession makes a call that must be the session's seq-th.
func callSession(t *testing.T, p *rig.Process, name string, update aggregator.SessionUpdate, seq int64) {
	t.Helper()
	want := aggregator.Session{New: seq == 1, Seq: seq}
	if have := testkit.Get(p.UpdateSession(ctx, name, update))(t); have != want {
		t.Fatalf("session %q = %+v, want %+v", name, have, want)
	}
}

func storedAsConnected(ns *rig.Namespace, event string, want ...string) error {
	have, err := ns.Client.SMembers(ctx, ns.Prefix+":{conn}:users:"+event).Result()
	if err != nil {
		return err
	}
	return testkit.SameUsers(have, want)
}

func wantInThisMinute(t *testing.T, ns *rig.Namespace, p *rig.Process, event string, want ...string) {
	t.Helper()
	minute := ns.Now().Truncate(time.Minute)
	rig.WantUsers(t, p.In(event), aggregator.Between(minute, minute.Add(time.Minute)), want...)
}

// readsHolderPage recognises the script that reads a page of a holder's pairs, by its two keys.
func readsHolderPage(commands []redis.Cmder) bool {
	return redistest.Touches(commands, "{conn}:holder:") && commands[0].Args()[2] == 2
}

func TestSessionsMatchAPlainMapWhicheverProcessServesThem(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		ns := rig.New(t, server, rig.Config{})
		processes := []*rig.Process{ns.Start(), ns.Start()}
		names := []string{"a", "A", "a/b", "{x}", "process:a", "用户", strings.Repeat("n", 256)}
		events := []string{"active", "room:1", "room 2"}
		ids := []string{"1", "2", "300000000", "ann", "a b"}
		type member struct{ session, event, id string }
		members, calls := map[member]bool{}, map[string]int64{}

		random := rand.New(rand.NewPCG(25, 1))
		for range 120 {
			p := processes[random.IntN(len(processes))]
			m := member{names[random.IntN(len(names))], events[random.IntN(len(events))], ids[random.IntN(len(ids))]}
			switch action := random.IntN(20); {
			case action == 0:
				testkit.Must(t, p.EndSession(ctx, m.session))
				maps.DeleteFunc(members, func(other member, _ bool) bool { return other.session == m.session })
				delete(calls, m.session)
			case action == 1:
				testkit.Must(t, p.Forget(ctx, m.id))
				maps.DeleteFunc(members, func(other member, _ bool) bool { return other.id == m.id })
			case action < 8:
				calls[m.session]++
				callSession(t, p, m.session, aggregator.SessionUpdate{Leave: usersIn(m.event, m.id)}, calls[m.session])
				delete(members, m)
			default:
				calls[m.session]++
				callSession(t, p, m.session, joining(m.event, m.id, m.id), calls[m.session])
				members[m] = true
			}
			for _, event := range events {
				want := map[string]bool{}
				for m := range members {
					if m.event == event {
						want[m.id] = true
					}
				}
				testkit.Must(t, storedAsConnected(ns, event, keysOf(want)...))
			}
		}
	})
}

func TestASessionsCallCountsOnceEvenIfItIsLargeAndEachScriptRunsTwice(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		ns := rig.New(t, server, rig.Config{})
		p := ns.Start()
		p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
			if redistest.Touches(commands, "{conn}:holder:") {
				_ = send()
			}
			return send()
		})
		crowd := testkit.Numbers(0, 1200)
		callSession(t, p, "gateway", joining("", crowd...), 1)
		callSession(t, p, "gateway", aggregator.SessionUpdate{Join: usersIn("", "ann"), Leave: usersIn("", crowd[1:]...)}, 2)
		callSession(t, p, "gateway", renewal, 3)
		testkit.Must(t, storedAsConnected(ns, "active", "0", "ann"))
	})
}

func TestABadSessionUpdateChangesNothing(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t, aggregator.WithMaxEvents(2))
	callSession(t, p, "s", joining("", "ann"), 1)
	good := usersIn("", "bob")
	for _, c := range []struct {
		name    string
		update  aggregator.SessionUpdate
		kind    error
		mention string
	}{
		{"", renewal, aggregator.ErrBadRequest, "cannot name a session"},
		{"a\nb", renewal, aggregator.ErrBadRequest, "cannot name a session"},
		{strings.Repeat("n", 257), renewal, aggregator.ErrBadRequest, "256 bytes"},
		{"undefined", aggregator.SessionUpdate{Join: good}, aggregator.ErrBadRequest, "missing value"},
		{"s", aggregator.SessionUpdate{Join: good, TTL: 5*time.Second - 1}, aggregator.ErrBadRequest, "5s to 24h"},
		{"s", aggregator.SessionUpdate{Join: good, TTL: day + 1}, aggregator.ErrBadRequest, "5s to 24h"},
		{"s", aggregator.SessionUpdate{Join: good, TTL: -time.Minute}, aggregator.ErrBadRequest, "5s to 24h"},
		{"s", aggregator.SessionUpdate{Join: good, Leave: usersIn("active", "ann", "bob")}, aggregator.ErrBadRequest, "both joins and leaves"},
		{"s", aggregator.SessionUpdate{Join: good, Leave: usersIn("room:*", "ann")}, aggregator.ErrBadRequest, "room:*"},
		{"s", aggregator.SessionUpdate{Join: good, Leave: usersIn("", "ann", "")}, aggregator.ErrBadID, "empty"},
		{"s", joining("room:*", "bob"), aggregator.ErrBadRequest, "room:*"},
		{"s", joining("", "bob", "a\tb"), aggregator.ErrBadID, "control character"},
		{"s", aggregator.SessionUpdate{Join: slices.Concat(good, usersIn("a", "1"), usersIn("b", "1"), usersIn("c", "1"))}, aggregator.ErrLimitExceeded, "--max-events"},
	} {
		_, err := p.UpdateSession(ctx, c.name, c.update)
		testkit.WantError(t, err, c.kind, c.mention)
	}
	testkit.Must(t, storedAsConnected(ns, "active", "ann"))
	rig.WantUsers(t, p.In("*"), twoHours, "ann")
	callSession(t, p, "s", renewal, 2)

	testkit.Must(t, p.Close(ctx))
	_, err := p.UpdateSession(ctx, "s", renewal)
	testkit.WantError(t, err, aggregator.ErrClosed)
	testkit.WantError(t, p.EndSession(ctx, "s"), aggregator.ErrClosed)
}

func TestEachCallMarksASessionsUsersAndReadsThemOnceAMinute(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		ns := rig.New(t, server, rig.Config{})
		first, second := ns.Start(), ns.Start()
		var reads atomic.Int64
		second.Hook.Set(func(commands []redis.Cmder, send func() error) error {
			if readsHolderPage(commands) {
				reads.Add(1)
			}
			return send()
		})
		callSession(t, first, "s", aggregator.SessionUpdate{Join: usersIn("room", "ann", "bob", "None"), Exact: true}, 1)
		wantInThisMinute(t, ns, first, "room", "ann", "bob", "None")

		ns.Advance(time.Minute)
		callSession(t, second, "s", aggregator.SessionUpdate{Leave: usersIn("room", "bob")}, 2)
		readOnce := reads.Load()
		callSession(t, second, "s", joining("room", "carl", "undefined"), 3)
		callSession(t, second, "s", renewal, 4)
		wantInThisMinute(t, ns, second, "room", "ann", "None", "carl")
		if readOnce == 0 || reads.Load() != readOnce {
			t.Errorf("the minute's first call made %d reads, and the later ones %d", readOnce, reads.Load()-readOnce)
		}
		if skipped := second.Stats().Refused.BadID; skipped != 1 {
			t.Errorf("%d placeholders were counted, want 1", skipped)
		}

		ns.Advance(time.Minute)
		testkit.Must(t, second.EndSession(ctx, "s"))
		wantInThisMinute(t, ns, second, "room")
	})
}

func TestASessionsCallThatFailsHalfWayCostsNoMinutesMarks(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	p := ns.Start()
	crowd := testkit.Numbers(0, 2000)
	callSession(t, p, "s", joining("", crowd...), 1)
	cutSecond := func(picks func([]redis.Cmder) bool) {
		var picked atomic.Int64
		p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
			if picks(commands) && picked.Add(1) == 2 {
				return redistest.Cut(commands)
			}
			return send()
		})
	}

	ns.Advance(time.Minute)
	cutSecond(readsHolderPage)
	_, err := p.UpdateSession(ctx, "s", renewal)
	testkit.WantError(t, err, aggregator.ErrUnavailable)
	callSession(t, p, "s", renewal, 3)
	wantInThisMinute(t, ns, p, "active", crowd...)

	// Some of these join, in a minute whose marks have been made.
	more := testkit.Names("u", 0, 1000)
	cutSecond(func(commands []redis.Cmder) bool { return redistest.Touches(commands, "{conn}:users:room") })
	_, err = p.UpdateSession(ctx, "s", joining("room", more...))
	testkit.WantError(t, err, aggregator.ErrUnavailable)
	callSession(t, p, "s", renewal, 4)
	wantInThisMinute(t, ns, p, "room", more...)
}

func TestASessionEndsWhenItsLatestTTLHasRunOut(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		ns := rig.New(t, server, rig.Config{})
		p := ns.Start(func(c *config.Config) { c.Connections.ManualLeases = true })
		callSession(t, p, "s", aggregator.SessionUpdate{TTL: 5 * time.Second, Join: usersIn("", "ann")}, 1)
		callSession(t, p, "long", aggregator.SessionUpdate{TTL: day, Join: usersIn("", "bob")}, 1)
		ns.Advance(4 * time.Second)
		callSession(t, p, "s", renewal, 2)
		ns.Advance(59 * time.Second)
		testkit.Must(t, storedAsConnected(ns, "active", "ann", "bob"))
		ns.Advance(2 * time.Second)
		testkit.Must(t, storedAsConnected(ns, "active", "bob"))

		callSession(t, p, "s", renewal, 1)
		wantInThisMinute(t, ns, p, "active")
	})
}

func TestABackupHoldsNoConnections(t *testing.T) {
	t.Parallel()
	source, _ := rig.Embedded(t)
	callSession(t, source, "s", joining("room", "ann"), 1)
	var backup bytes.Buffer
	testkit.Must(t, source.Flush(ctx))
	testkit.Must(t, source.Backup(ctx, &backup))

	target, ns := rig.Embedded(t)
	callSession(t, target, "other", joining("room", "bob"), 1)
	testkit.Get(target.Restore(ctx, &backup))(t)
	rig.WantUsers(t, target.In("room"), twoHours, "ann", "bob")
	testkit.Must(t, storedAsConnected(ns, "room", "bob"))
	callSession(t, target, "s", renewal, 1)
}
