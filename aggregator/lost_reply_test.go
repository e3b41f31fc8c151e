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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

func TestAnOperationThatLosesOneReplyGivesTheTrueResult(t *testing.T) {
	type operation func(t *testing.T, a *archive, agg *aggregator.Aggregator, lose func())
	for name, run := range map[string]operation{
		"backup": func(t *testing.T, a *archive, agg *aggregator.Aggregator, lose func()) {
			whole := restore(t, agg, backupOf(t, agg))
			a.mark(t, agg, "tenant:1", 0, "8")
			lose()
			var file bytes.Buffer
			must(t, agg.Backup(ctx, &file))
			if r := restore(t, agg, file.Bytes()); r.Marks != whole.Marks+3 {
				t.Fatalf("the backup has %d marks, want %d", r.Marks, whole.Marks+3)
			}
		},
		"reclaim": func(t *testing.T, a *archive, agg *aggregator.Aggregator, lose func()) {
			must(t, agg.DropEvent(ctx, "tenant:1"))
			a.remove("tenant:1", "")
			lose()
			if removed := got(agg.Reclaim(ctx))(t); removed != 1 {
				t.Fatalf("reclaimed %d names, want 1", removed)
			}
		},
		"erase": func(t *testing.T, a *archive, agg *aggregator.Aggregator, lose func()) {
			lose()
			if known := got(agg.Erase(ctx, "", []string{"ann", "stranger", "987"}))(t); known != 1 {
				t.Fatalf("the erase knew %d users, want 1", known)
			}
			a.remove("", "ann")
		},
		"drop": func(t *testing.T, a *archive, agg *aggregator.Aggregator, lose func()) {
			var sweeps atomic.Int32
			counting := aggregator.ReportProgress(ctx, func(done, total int64) {
				if done == total {
					sweeps.Add(1)
				}
			})
			lose()
			must(t, agg.DropEvent(counting, "tenant:1"))
			a.remove("tenant:1", "")
			if sweeps.Load() != 1 {
				t.Fatalf("the event was dropped %d times", sweeps.Load())
			}
		},
		"retention": func(t *testing.T, _ *archive, agg *aggregator.Aggregator, lose func()) {
			lose()
			if settings := got(agg.SetKeep(ctx, aggregator.Keep{Days: 5 * day}, false))(t); settings.Keep.Days != 5*day {
				t.Fatalf("settings = %v", settings)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachLostReply(t, func(rdb redis.UniversalClient, lose func()) {
				a := newArchive(t)
				agg := a.open(t, rdb)
				defer kill(agg)
				a.markFew(t, agg)
				run(t, a, agg, lose)
				a.wantFew(t, agg)
			})
		})
	}

	t.Run("restore", func(t *testing.T) {
		a := newArchive(t)
		source := a.open(t, redistest.Real(t).Client())
		a.markFew(t, source)
		file := backupOf(t, source)
		eachLostReply(t, func(rdb redis.UniversalClient, lose func()) {
			agg := a.open(t, rdb, unset()...)
			defer kill(agg)
			lose()
			if r := restore(t, agg, file); r.Marks != 9 {
				t.Fatalf("restored %+v, want 9 marks", r)
			}
			a.wantFew(t, agg)
		})
	})
}

// eachLostReply runs a story on an empty Redis once for each kind of round trip that follows its call of lose.
func eachLostReply(t *testing.T, story func(rdb redis.UniversalClient, lose func())) {
	server := redistest.Real(t)
	link := got(slowlink.Start(server.Addr, slowlink.Config{}))(t)
	t.Cleanup(link.Close)
	// The proxy loses one reply, after which go-redis dials again and sends the pipeline a second time.
	rdb := redis.NewClient(&redis.Options{Addr: link.Addr(), PoolSize: 1, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		link.Heal()
		return (&net.Dialer{}).DialContext(ctx, network, addr)
	}})
	t.Cleanup(func() { _ = rdb.Close() })

	hook := intercept(rdb)
	run := func(before func(kind string)) {
		server.Do("FLUSHALL")
		var alone sync.Mutex // or else the cut could hit another lane's reply
		story(rdb, func() {
			hook.set(func(commands []redis.Cmder, send func() error) error {
				if name := commands[0].Name(); name == "evalsha" || name == "get" { // not a handshake
					alone.Lock()
					defer alone.Unlock()
					before(kindOfTrip(commands))
				}
				return send()
			})
		})
		hook.clear()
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

func (a *archive) markFew(t *testing.T, agg *aggregator.Aggregator) {
	a.mark(t, agg, "tenant:1", 0, "ann")
	a.mark(t, agg, "tenant:2", 0, "7", "9")
	must(t, agg.Flush(ctx))
}

func (a *archive) wantFew(t *testing.T, agg *aggregator.Aggregator) {
	t.Helper()
	users := map[string]bool{}
	for m := range a.marks {
		users[m.id] = true
	}
	wantUsers(t, got(agg.Matching("tenant:*"))(t), aggregator.Last(2*day), keysOf(users)...)
}
