package aggregator_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// beforeWrite runs act ahead of the client's nth round trip that writes pages.
func beforeWrite(rdb redis.UniversalClient, nth int32, act func()) {
	var writes atomic.Int32
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if writesPages(commands) && writes.Add(1) == nth {
			act()
		}
		return send()
	})
}

// removals is each way to erase, where "" stands for every event or every user.
var removals = []struct{ event, id string }{{"", "7"}, {"", "ann"}, {"tenant:1", "8"}, {"tenant:1", "bob"}, {"tenant:2", ""}}

func removeAll(t testing.TB, ns *rig.Namespace, agg *rig.Process) {
	t.Helper()
	for _, r := range removals {
		switch {
		case r.event == "":
			testkit.Must(t, agg.Forget(ctx, r.id))
			ns.Model.Erase("", r.id)
		case r.id == "":
			testkit.Must(t, agg.DropEvent(ctx, r.event))
			ns.Model.Drop(r.event)
		default:
			testkit.Must(t, agg.In(r.event).Forget(ctx, r.id))
			ns.Model.Erase(r.event, r.id)
		}
	}
}

func TestRestoreBringsBackNobodyErasedSinceTheBackupBegan(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	type scene struct {
		ns       *rig.Namespace
		source   *rig.Process
		server   *redistest.Server
		openCopy func(redis.UniversalClient) *rig.Process
	}
	for name, play := range map[string]func(*testing.T, scene) *rig.Process{
		"in the target's log": func(t *testing.T, s scene) *rig.Process {
			file := backupOf(t, s.source)
			removeAll(t, s.ns, s.source)
			markRemovable(t, s.ns, startCaughtUp(t, s.ns), time.Minute) // later marks count
			if r := restore(t, s.source, file); r.Erased != 3*(3+3+1+1+4) {
				t.Errorf("restored %+v", r)
			}
			return s.source
		},
		"during the restore": func(t *testing.T, s scene) *rig.Process {
			file, rdb, otherRDB := backupOf(t, s.source), s.server.Client(), s.server.Client()
			var erase func()
			beforeWrite(rdb, 1, func() { erase() })
			// The erases hold up one of the restore's round trips, which in real time has only seconds.
			redistest.UnderFakeTime(t, rdb, otherRDB).Run(func(t *testing.T) {
				options := s.ns.Options(aggregator.WithPrefix("copy"))
				other := rig.Start(t, otherRDB, options...)
				erase = func() { removeAll(t, s.ns, other) }
				if r := restore(t, rig.Start(t, rdb, options...), file); r.Erased == 0 {
					t.Errorf("the erases did not come during the restore: %+v", r)
				}
			})
			return s.openCopy(s.server.Client())
		},
		"in the backup's tail": func(t *testing.T, s scene) *rig.Process {
			file := testkit.Get(backupAround(s.source, "tenant:1", func() { removeAll(t, s.ns, s.ns.Start()) }))(t)
			target := s.openCopy(s.server.Client())
			markRemovable(t, s.ns, target, time.Minute) // the target's own stay
			if r := restore(t, target, file); r.Erased == 0 {
				t.Errorf("the erases came too early to test the tail: %+v", r)
			}
			return target
		},
		"in the log that a later backup has carried over": func(t *testing.T, s scene) *rig.Process {
			older, target := backupOf(t, s.source), s.openCopy(s.server.Client())
			removeAll(t, s.ns, s.source)
			markRemovable(t, s.ns, startCaughtUp(t, s.ns), time.Minute) // which the log, being earlier, must not stop
			newer := backupOf(t, s.source)
			for _, file := range [][]byte{newer, older, newer} {
				restore(t, target, file)
			}
			return target
		},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, server *redistest.Server) {
				ns := forBackups(t, server)
				s := scene{ns, ns.Start(), server, func(rdb redis.UniversalClient) *rig.Process {
					return ns.StartOn(rdb, aggregator.WithPrefix("copy"))
				}}
				markRemovable(t, ns, s.source, 10*time.Minute, "9", "cy")
				ns.WantModel(play(t, s))
			})
		})
	}
}

func TestBackupLeavesOutAUserWhoseEraseWasCutShort(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	source, rdb := ns.Start(), server.Client()
	markRemovable(t, ns, source, 0)
	eraser := ns.StartOn(rdb)
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "}:sheet:") || redistest.Touches(commands, "}:plain:") {
			return redistest.Cut(commands)
		}
		return send()
	})
	testkit.WantError(t, eraser.Forget(ctx, "7"), aggregator.ErrUnavailable)
	testkit.WantError(t, eraser.Forget(ctx, "ann"), aggregator.ErrUnavailable)
	testkit.WantError(t, eraser.In("tenant:1").Forget(ctx, "8"), aggregator.ErrUnavailable)
	testkit.WantError(t, eraser.DropEvent(ctx, "tenant:2"), aggregator.ErrUnavailable)
	eraser.Kill()
	ns.Model.Erase("", "7", "ann")
	ns.Model.Erase("tenant:1", "8")
	ns.Model.Drop("tenant:2")
	target := ns.Start(aggregator.WithPrefix("copy"))
	restore(t, target, backupOf(t, source))
	ns.WantModel(target)
}
