package aggregator_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// notInConnectionKeys fails if the name or the value of any key of the connections has a text.
func notInConnectionKeys(ns *rig.Namespace, text string) error {
	return redistest.EachPrimary(ns.Client, func(node *redis.Client) error {
		keys, err := redistest.Dump(node, "*{conn}*")
		for _, key := range keys {
			if strings.Contains(fmt.Sprint(key.Name, key.Hash, key.Set, key.Stream), text) {
				return fmt.Errorf("%s has %q", key.Name, text)
			}
		}
		return err
	})
}

func awaitStoredAsConnected(t *testing.T, ns *rig.Namespace, event string, want ...string) {
	t.Helper()
	redistest.Eventually(t, 30*time.Second, func() error { return storedAsConnected(ns, event, want...) })
}

// eraseOnlyHistory erases as a process does that knows no connections.
func eraseOnlyHistory(t *testing.T, ns *rig.Namespace, ids ...string) {
	t.Helper()
	s := ns.StoreOn(ns.Client)
	testkit.Must(t, admin.New(s, compact.New(s)).Erase(ctx, "", nil, ids...))
}

func TestAnEraseOrADropEndsConnectionsInEveryProcessAndSession(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, on redistest.Redis) {
		ns := rig.New(t, on, rig.Config{})
		eraser, other := ns.Start(), ns.Start()
		for _, p := range []*rig.Process{eraser, other} {
			for _, event := range []string{"room:1", "room:2", "room:3"} {
				p.In(event).ConnectString("ann@example")
				p.In(event).ConnectString("bob")
			}
		}
		awaitStoredAsConnected(t, ns, "room:3", "ann@example", "bob")
		callSession(t, other, "ann@example", joining("room:1", "ann@example", "carl"), 1)
		callSession(t, other, "gateway", joining("room:2", "bob", "carl"), 1)
		callSession(t, other, "gateway", joining("room:3", "dora@example"), 2)

		if known := testkit.Get(eraser.Erase(ctx, "", []string{"ann@example", "nobody"}))(t); known != 1 {
			t.Errorf("the erase knew %d users, want 1", known)
		}
		testkit.Must(t, notInConnectionKeys(ns, "ann@example"))
		testkit.Must(t, eraser.In("room:2").Forget(ctx, "bob"))
		testkit.Must(t, notInConnectionKeys(ns, "room:2\tbob"))
		testkit.Must(t, eraser.DropEvent(ctx, "room:3"))
		testkit.Must(t, notInConnectionKeys(ns, "room:3"))

		ns.Advance(time.Minute)
		callSession(t, other, "ann@example", renewal, 2)
		callSession(t, other, "gateway", renewal, 3)
		testkit.Must(t, eraser.Flush(ctx))
		testkit.Must(t, other.Flush(ctx))
		for event, want := range map[string][]string{"room:1": {"bob", "carl"}, "room:2": {"carl"}, "room:3": nil} {
			testkit.Must(t, storedAsConnected(ns, event, want...))
			rig.WantUsers(t, eraser.In(event), twoHours, want...)
		}

		other.In("room:3").ConnectString("ann@example")
		callSession(t, other, "gateway", joining("room:3", "dora@example"), 4)
		awaitStoredAsConnected(t, ns, "room:3", "ann@example", "dora@example")
	}
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, server) })
	t.Run("cluster", func(t *testing.T) {
		redistest.Slow(t)
		test(t, redistest.Cluster(t))
	})
}

func TestAUserWhoseMarksAreStillElsewhereIsKnownByTheirConnection(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t)
	callSession(t, ns.Start(), "s", joining("", "ann"), 1)
	for range 2 {
		if known := testkit.Get(p.Erase(ctx, "", []string{"ann", "nobody"}))(t); known != 1 {
			t.Errorf("the erase knew %d users, want 1", known)
		}
	}
}

func TestAJoinThatArrivesAfterAnEraseIsRefused(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		// In a namespace that has no connections yet, the erase leaves no trace among them.
		for _, hasConnections := range []bool{false, true} {
			ns := rig.New(t, server, rig.Config{Prefix: fmt.Sprint(hasConnections)})
			eraser, p := ns.Start(), ns.Start()
			if hasConnections {
				p.In("lobby").ConnectString("bob")
				awaitStoredAsConnected(t, ns, "lobby", "bob")
			}
			// The process cannot read the erase log until its join has been answered.
			isSent, isErased, isAnswered := make(chan struct{}), make(chan struct{}), make(chan struct{})
			noteSent, noteAnswered := sync.OnceFunc(func() { close(isSent) }), sync.OnceFunc(func() { close(isAnswered) })
			p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
				if !redistest.Touches(commands, "active\tann@example") {
					if redistest.Touches(commands, "}:erased") {
						<-isAnswered
					}
					return send()
				}
				noteSent()
				<-isErased
				err := send()
				if err == nil {
					noteAnswered()
				}
				return err
			})
			p.ConnectString("ann@example")
			<-isSent
			err := eraser.Forget(ctx, "ann@example")
			close(isErased)
			testkit.Must(t, err)

			p.ConnectString("carl")
			awaitStoredAsConnected(t, ns, "active", "carl")
			testkit.Must(t, notInConnectionKeys(ns, "ann@example"))
		}
	})
}

func TestASessionThatWasReadJustBeforeAnEraseDoesNotMarkItsUser(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		// A process hears of its own erase before it marks, and usually of another's afterwards.
		for _, isOwn := range []bool{true, false} {
			ns := rig.New(t, server, rig.Config{Prefix: fmt.Sprint(isOwn)})
			p, eraser := ns.Start(), ns.Start()
			if isOwn {
				eraser = p
			}
			callSession(t, p, "s", joining("", "ann", "7", "bob"), 1)
			ns.Advance(time.Minute)
			var hasErased atomic.Bool
			p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
				err := send()
				if err == nil && readsHolderPage(commands) && !hasErased.Swap(true) {
					return eraser.ForgetMany(ctx, []string{"ann", "7"})
				}
				return err
			})
			callSession(t, p, "s", renewal, 2)
			testkit.Must(t, p.Flush(ctx))
			rig.WantUsers(t, ns.Reader(), twoHours, "bob")
			wantInThisMinute(t, ns, ns.Reader(), "active", "bob")
		}
	})
}

func TestAnEraseThatKnowsNoConnectionsReachesThemByTheEraseLog(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	p := ns.Start()
	p.In("room").ConnectString("ann@example")
	awaitStoredAsConnected(t, ns, "room", "ann@example")
	callSession(t, p, "s", joining("", "ann@example", "bob", "carl"), 1)
	testkit.Must(t, p.Flush(ctx))
	eraseOnlyHistory(t, ns, "ann@example", "bob")
	callSession(t, p, "later", joining("room", "bob"), 1)

	// A process that starts now is told of no erase, and the session still has the users.
	ns.Advance(time.Minute)
	started := ns.Start()
	callSession(t, started, "s", renewal, 2)
	wantInThisMinute(t, ns, started, "active", "carl")

	awaitStoredAsConnected(t, ns, "active", "carl")
	awaitStoredAsConnected(t, ns, "room", "bob")
	redistest.Eventually(t, 30*time.Second, func() error { return notInConnectionKeys(ns, "ann@example") })
}

func TestAnEraseWithoutConnectionsCostsOneScriptMoreAndLeavesNoKey(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t)
	p.Deliver("active", "ann")
	var scripts atomic.Int64
	type ofErase struct{}
	p.Client.AddHook(redistest.PipelineHook(func(ctx context.Context, commands []redis.Cmder, send redis.ProcessPipelineHook) error {
		if ctx.Value(ofErase{}) != nil && redistest.Touches(commands, "{conn}") && commands[0].Name() == "evalsha" {
			scripts.Add(int64(len(commands)))
		}
		return send(ctx, commands)
	}))
	testkit.Must(t, p.Forget(context.WithValue(ctx, ofErase{}, true), "ann"))
	if keys := ns.Keys("{conn}*"); scripts.Load() != 1 || len(keys) > 0 {
		t.Errorf("the erase ran %d scripts for connections, and left %q", scripts.Load(), keys)
	}
}
