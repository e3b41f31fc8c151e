package aggregator_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

func TestAnOperationThatLosesOneReplyGivesTheTrueResult(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	type operation func(t *testing.T, ns *rig.Namespace, agg *rig.Process, lose func())
	for name, run := range map[string]operation{
		"backup": func(t *testing.T, ns *rig.Namespace, agg *rig.Process, lose func()) {
			whole := restore(t, agg, backupOf(t, agg))
			ns.Mark(agg, "tenant:1", 0, "8")
			lose()
			var file bytes.Buffer
			testkit.Must(t, agg.Backup(ctx, &file))
			if r := restore(t, agg, file.Bytes()); r.Marks != whole.Marks+3 {
				t.Fatalf("the backup has %d marks, want %d", r.Marks, whole.Marks+3)
			}
		},
		"reclaim": func(t *testing.T, ns *rig.Namespace, agg *rig.Process, lose func()) {
			testkit.Must(t, agg.DropEvent(ctx, "tenant:1"))
			ns.Model.Drop("tenant:1")
			lose()
			if removed := testkit.Get(agg.Reclaim(ctx))(t); removed != 1 {
				t.Fatalf("reclaimed %d names, want 1", removed)
			}
		},
		"erase": func(t *testing.T, ns *rig.Namespace, agg *rig.Process, lose func()) {
			lose()
			if known := testkit.Get(agg.Erase(ctx, "", []string{"ann", "stranger", "987"}))(t); known != 1 {
				t.Fatalf("the erase knew %d users, want 1", known)
			}
			ns.Model.Erase("", "ann")
		},
		"drop": func(t *testing.T, ns *rig.Namespace, agg *rig.Process, lose func()) {
			var sweeps atomic.Int32
			counting := aggregator.ReportProgress(ctx, func(done, total int64) {
				if done == total {
					sweeps.Add(1)
				}
			})
			lose()
			testkit.Must(t, agg.DropEvent(counting, "tenant:1"))
			ns.Model.Drop("tenant:1")
			if sweeps.Load() != 1 {
				t.Fatalf("the event was dropped %d times", sweeps.Load())
			}
		},
		"retention": func(t *testing.T, _ *rig.Namespace, agg *rig.Process, lose func()) {
			lose()
			if settings := testkit.Get(agg.SetKeep(ctx, aggregator.Keep{Days: 5 * day}, false))(t); settings.Keep.Days != 5*day {
				t.Fatalf("settings = %v", settings)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachLostReply(t, func(server *redistest.Server, rdb redis.UniversalClient, lose func()) {
				ns := forBackups(t, server)
				agg := ns.StartOn(rdb)
				defer agg.Kill()
				markFew(t, ns, agg)
				run(t, ns, agg, lose)
				wantFew(t, ns, agg)
			})
		})
	}

	t.Run("restore", func(t *testing.T) {
		ns := forBackups(t, redistest.Real(t))
		source := ns.Start()
		markFew(t, ns, source)
		file := backupOf(t, source)
		eachLostReply(t, func(_ *redistest.Server, rdb redis.UniversalClient, lose func()) {
			agg := ns.StartOn(rdb, unset()...)
			defer agg.Kill()
			lose()
			if r := restore(t, agg, file); r.Marks != 9 {
				t.Fatalf("restored %+v, want 9 marks", r)
			}
			wantFew(t, ns, agg)
		})
	})
}

// eachLostReply runs a story on an empty Redis once for each kind of round trip that follows its call of lose.
func eachLostReply(t *testing.T, story func(server *redistest.Server, rdb redis.UniversalClient, lose func())) {
	server := redistest.Real(t)
	link := testkit.Get(slowlink.Start(server.Addr, slowlink.Config{}))(t)
	t.Cleanup(link.Close)
	// The proxy loses one reply, after which go-redis dials again and sends the pipeline a second time.
	rdb := redis.NewClient(&redis.Options{Addr: link.Addr(), PoolSize: 1, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		link.Heal()
		conn, err := (&net.Dialer{}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return healingConn{conn, link}, nil
	}})
	t.Cleanup(func() { _ = rdb.Close() })

	hook := redistest.Intercept(rdb)
	run := func(before func(kind string)) {
		server.Do("FLUSHALL")
		var alone sync.Mutex // or else the cut could hit another lane's reply
		story(server, rdb, func() {
			hook.Set(func(commands []redis.Cmder, send func() error) error {
				if name := commands[0].Name(); name == "evalsha" || name == "get" { // not a handshake
					alone.Lock()
					defer alone.Unlock()
					before(kindOfTrip(commands))
				}
				return send()
			})
		})
		hook.Clear()
	}
	var kinds sync.Map
	run(func(kind string) { kinds.Store(kind, true) })
	for victim := range kinds.Range {
		var once sync.Once
		run(func(kind string) {
			if kind == victim {
				once.Do(func() { link.CutAfter(slowlink.Replies, 0) })
			}
		})
	}
}

// healingConn heals its link once it has been cut, or the client could use up its retries on other idle connections.
type healingConn struct {
	net.Conn
	link *slowlink.Link
}

func (c healingConn) Close() error {
	c.link.Heal()
	return c.Conn.Close()
}

var stepName = regexp.MustCompile(`^[a-z]{4,8}$`)

// kindOfTrip is the script that a pipeline starts with, and the step of it.
// A confirmation has no script. That in the meta is told apart, since it ends a whole operation.
func kindOfTrip(commands []redis.Cmder) string {
	args := commands[0].Args()
	if commands[0].Name() != "evalsha" {
		return fmt.Sprint(args[0], strings.Contains(fmt.Sprint(args[1]), "{meta}"))
	}
	for _, arg := range args[2:] {
		if text, _ := arg.(string); stepName.MatchString(text) {
			return fmt.Sprint(args[1], text)
		}
	}
	return fmt.Sprint(args[1])
}

func markFew(t *testing.T, ns *rig.Namespace, agg *rig.Process) {
	ns.Mark(agg, "tenant:1", 0, "ann")
	ns.Mark(agg, "tenant:2", 0, "7", "9")
	testkit.Must(t, agg.Flush(ctx))
}

func wantFew(t *testing.T, ns *rig.Namespace, agg *rig.Process) {
	t.Helper()
	rig.WantUsers(t, agg.In("tenant:*"), aggregator.Last(2*day), ns.Model.Everybody("*")...)
}
