package aggregator_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// beforeWrite runs act ahead of the client's nth round trip that writes pages.
func beforeWrite(rdb redis.UniversalClient, nth int32, act func()) {
	var writes atomic.Int32
	intercept(rdb).set(func(commands []redis.Cmder, send func() error) error {
		if writesPages(commands) && writes.Add(1) == nth {
			act()
		}
		return send()
	})
}

// removals is each way to erase, as the archive's remove takes it.
var removals = []struct{ event, id string }{{"", "7"}, {"", "ann"}, {"tenant:1", "8"}, {"tenant:1", "bob"}, {"tenant:2", ""}}

func (a *archive) removeAll(t testing.TB, agg *aggregator.Aggregator) {
	t.Helper()
	for _, r := range removals {
		switch a.remove(r.event, r.id); {
		case r.event == "":
			must(t, agg.Forget(ctx, r.id))
		case r.id == "":
			must(t, agg.DropEvent(ctx, r.event))
		default:
			must(t, got(agg.Event(r.event))(t).Forget(ctx, r.id))
		}
	}
}

func TestRestoreBringsBackNobodyErasedSinceTheBackupBegan(t *testing.T) {
	type scene struct {
		*archive
		source   *aggregator.Aggregator
		server   *redistest.Server
		openCopy func(redis.UniversalClient) *aggregator.Aggregator
	}
	for name, play := range map[string]func(*testing.T, scene) *aggregator.Aggregator{
		"in the target's log": func(t *testing.T, s scene) *aggregator.Aggregator {
			file := backupOf(t, s.source)
			s.removeAll(t, s.source)
			s.markRemovable(t, s.open(t, s.server.Client()), time.Minute) // later marks count
			if r := restore(t, s.source, file); r.Erased != 3*(3+3+1+1+4) {
				t.Errorf("restored %+v", r)
			}
			return s.source
		},
		"during the restore": func(t *testing.T, s scene) *aggregator.Aggregator {
			file, rdb, other := backupOf(t, s.source), s.server.Client(), s.openCopy(s.server.Client())
			beforeWrite(rdb, 1, func() { s.removeAll(t, other) })
			restore(t, s.openCopy(rdb), file)
			return other
		},
		"in the backup's tail": func(t *testing.T, s scene) *aggregator.Aggregator {
			file := got(backupAround(s.source, "tenant:1", func() { s.removeAll(t, s.open(t, s.server.Client())) }))(t)
			target := s.openCopy(s.server.Client())
			s.markRemovable(t, target, time.Minute) // the target's own stay
			if r := restore(t, target, file); r.Erased == 0 {
				t.Errorf("the erases came too early to test the tail: %+v", r)
			}
			return target
		},
		"in the log that a later backup has carried over": func(t *testing.T, s scene) *aggregator.Aggregator {
			older, target := backupOf(t, s.source), s.openCopy(s.server.Client())
			s.removeAll(t, s.source)
			s.markRemovable(t, s.open(t, s.server.Client()), time.Minute) // which the log, being earlier, must not stop
			newer := backupOf(t, s.source)
			for _, file := range [][]byte{newer, older, newer} {
				restore(t, target, file)
			}
			return target
		},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, server *redistest.Server) {
				a := newArchive(t)
				s := scene{a, a.open(t, server.Client()), server, func(rdb redis.UniversalClient) *aggregator.Aggregator {
					return a.open(t, rdb, aggregator.WithPrefix("copy"))
				}}
				a.markRemovable(t, s.source, 10*time.Minute, "9", "cy")
				a.want(t, play(t, s))
			})
		})
	}
}

func TestBackupLeavesOutAUserWhoseEraseWasCutShort(t *testing.T) {
	a, server := newArchive(t), redistest.Real(t)
	source, rdb := a.open(t, server.Client()), server.Client()
	a.markRemovable(t, source, 0)
	eraser := a.open(t, rdb)
	intercept(rdb).set(func(commands []redis.Cmder, send func() error) error {
		if touches(commands, "}:sheet:") || touches(commands, "}:plain:") {
			return cut(commands)
		}
		return send()
	})
	wantError(t, eraser.Forget(ctx, "7"), aggregator.ErrUnavailable)
	wantError(t, eraser.Forget(ctx, "ann"), aggregator.ErrUnavailable)
	wantError(t, got(eraser.Event("tenant:1"))(t).Forget(ctx, "8"), aggregator.ErrUnavailable)
	wantError(t, eraser.DropEvent(ctx, "tenant:2"), aggregator.ErrUnavailable)
	kill(eraser)
	for _, r := range removals {
		if r.id != "bob" {
			a.remove(r.event, r.id)
		}
	}
	target := a.open(t, server.Client(), aggregator.WithPrefix("copy"))
	restore(t, target, backupOf(t, source))
	a.want(t, target)
}
