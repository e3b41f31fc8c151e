package connection_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	connectionKeys = "rollcall:{conn}:"
	// aMoment is longer than a batch of changes waits.
	aMoment = 160 * time.Millisecond
)

// fleet is some processes with the default timing, under fake time, on a miniredis whose clock follows that time.
type fleet struct {
	t     *testing.T
	fake  *redistest.FakeTime
	admin *redis.Client
	spare []fleetClient
}

type fleetClient struct {
	client *redis.Client
	hook   *redistest.Interceptor
}

func withFleet(t *testing.T, test func(t *testing.T, f *fleet)) {
	t.Parallel()
	server := redistest.Mini(t)
	f := &fleet{admin: server.Client()}
	clients := []redis.UniversalClient{f.admin}
	for range 3 {
		client := server.Client()
		f.spare = append(f.spare, fleetClient{client, redistest.Intercept(client)})
		redistest.Intercept(client).Set(func(_ []redis.Cmder, send func() error) error {
			if now := time.Now(); now.Year() == 2000 { // a handshake runs outside the bubble
				server.Mini.SetTime(now)
			}
			return send()
		})
		clients = append(clients, client)
	}
	f.fake = redistest.UnderFakeTime(t, clients...)
	f.fake.Run(func(t *testing.T) {
		f.t = t
		test(t, f)
	})
}

func (f *fleet) start(options ...aggregator.Option) *rig.Process {
	next := f.spare[0]
	f.spare = f.spare[1:]
	p := rig.Start(f.t, next.client, slices.Insert(options, 0, aggregator.WithFlushInterval(2*time.Second))...)
	p.Hook = next.hook
	return p
}

func (f *fleet) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func storedUsers(client redis.UniversalClient, event string) []string {
	return client.SMembers(context.Background(), connectionKeys+"users:"+event).Val()
}

// want checks whom Redis has in the default event.
func (f *fleet) want(users ...string) {
	f.t.Helper()
	testkit.Must(f.t, testkit.SameUsers(storedUsers(f.admin, aggregator.DefaultEvent), users))
}

// keepFor checks four times a second that Redis has just these users, and at the end that none has left in between.
func (f *fleet) keepFor(d time.Duration, users ...string) {
	f.t.Helper()
	head := func() string { return f.admin.HGet(f.t.Context(), connectionKeys+"state", "head").Val() }
	before := head()
	for end := time.Now().Add(d); time.Now().Before(end); {
		f.pass(min(time.Second/4, time.Until(end)))
		f.want(users...)
	}
	if after := head(); after != before {
		f.t.Fatalf("the stream has gone from %s to %s", before, after)
	}
}

// wantMarked checks who is marked in each minute since the fake clock's start.
func (f *fleet) wantMarked(p *rig.Process, minutes ...string) {
	f.t.Helper()
	start := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	for i, users := range minutes {
		from := start.Add(time.Duration(i) * time.Minute)
		f.t.Log("minute", i)
		rig.WantUsers(f.t, p, aggregator.Between(from, from.Add(time.Minute)), strings.Fields(users)...)
	}
}

func TestAUserLeavesAGraceAfterTheirLastConnection(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p := f.start()
		firstTab, secondTab := p.ConnectString("ann"), p.ConnectString("ann")
		f.pass(0)
		f.want("ann")

		firstTab()
		firstTab()
		if open := p.Stats().Connections; open != 1 {
			t.Errorf("%d connections are open, want 1", open)
		}
		f.keepFor(6*time.Second, "ann")
		secondTab()
		f.keepFor(4*time.Second, "ann")
		reloaded := p.ConnectString("ann")
		f.keepFor(6*time.Second, "ann")
		reloaded()
		f.keepFor(5*time.Second-time.Millisecond, "ann")
		f.pass(aMoment)
		f.want()

		f.pass(3 * time.Second)
		keys := redistest.Keys(t, f.admin, connectionKeys+"*")
		if want := []string{connectionKeys + "changes", connectionKeys + "state"}; !slices.Equal(keys, want) {
			t.Errorf("the keys are %v, want %v", keys, want)
		}
		p.Connect(42)
		f.pass(aMoment)
		f.want("42")
	})
}

func TestAConnectionMarksEachMinuteAndNeitherAGraceNorALeaseDoes(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		p, killed := f.start(), f.start()
		f.pass(50 * time.Second)
		p.ConnectString("stays")
		killed.ConnectString("killed")
		brief, longer := p.ConnectString("brief"), p.ConnectString("longer")
		f.pass(8 * time.Second)
		brief()
		killed.Kill()
		f.pass(3 * time.Second)
		longer()
		f.pass(time.Minute)
		f.wantMarked(p, "stays killed brief longer", "stays longer", "stays")
	})
}

func TestTheUsersOfAKilledProcessLeaveWithin20SecondsAndNobodyElse(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		alive, killed := f.start(), f.start()
		alive.ConnectString("both")
		alive.ConnectString("bob")
		killed.ConnectString("both")
		killed.ConnectString("ann")
		f.pass(3*time.Second + aMoment)
		killed.Kill()
		f.keepFor(12*time.Second, "ann", "bob", "both")
		f.pass(4 * time.Second)
		f.want("bob", "both")
	})
}

func TestAProcessWithoutConnectionsClearsADeadHolder(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		killed := f.start()
		killed.ConnectString("ann")
		f.pass(aMoment)
		killed.Kill()
		f.pass(time.Hour)
		f.start()
		f.pass(25 * time.Second)
		f.want()
	})
}

func TestAnOutageMakesNobodyLeave(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		early, late := f.start(), f.start()
		early.ConnectString("ann")
		late.ConnectString("bob")
		f.pass(2900 * time.Millisecond)
		early.Hook.CutAll()
		late.Hook.CutAll()
		f.pass(5 * time.Minute)
		testkit.WantError(t, late.Stats().ConnectionTrouble, aggregator.ErrUnavailable)

		early.Hook.Clear()
		f.keepFor(11*time.Second, "ann", "bob")
		late.Hook.Clear()
		f.keepFor(10*time.Second, "ann", "bob")
		testkit.Must(t, late.Stats().ConnectionTrouble)
		late.WantLoggedOnce("connections are not reaching Redis")
	})
}

func TestAProcessThatIsCutOffAloneLosesItsUsersOnlyAfterItsLeaseAndBringsThemBack(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		other, cut := f.start(), f.start()
		other.ConnectString("bob")
		cut.ConnectString("ann")
		gone := cut.ConnectString("gone")
		f.pass(2900 * time.Millisecond)
		cut.Hook.CutAll()
		f.keepFor(12*time.Second, "ann", "bob", "gone")
		gone()
		cut.ConnectString("new")
		f.pass(8 * time.Second)
		f.want("bob")

		cut.Hook.Clear()
		f.pass(time.Second)
		f.want("ann", "bob", "new")
	})
}

func TestConnectingDoesNotWaitForARedisThatHangs(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p := f.start()
		f.fake.Hang(nil)
		began := time.Now()
		for id := range int64(100) {
			p.Connect(id)()
			f.pass(0)
		}
		if took := time.Since(began); took > 0 {
			t.Errorf("connecting took %v", took)
		}
		p.ConnectString("ann")
		f.pass(10 * time.Second)
		f.fake.Heal()
		f.pass(5 * time.Second)
		f.want("ann")
	})
}

func TestAProcessSendsAgainWhatRedisHasLost(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p := f.start()
		p.ConnectString("stays")
		leave := p.ConnectString("left")
		f.pass(aMoment)
		before := testkit.Get(redistest.Dump(f.admin, connectionKeys+"[^c]*"))(t)
		leave()
		p.ConnectString("joined")
		f.pass(6 * time.Second)
		f.want("stays", "joined")

		testkit.Must(t, f.admin.Del(t.Context(), redistest.Keys(t, f.admin, connectionKeys+"*")...).Err())
		testkit.Must(t, redistest.Load(f.admin, before))
		f.want("stays", "left")
		f.pass(3*time.Second + aMoment)
		f.want("stays", "joined")
		for _, message := range f.admin.XRange(t.Context(), connectionKeys+"changes", "-", "+").Val() {
			if strings.Contains(fmt.Sprint(message.Values), "stays") {
				t.Errorf("a user who was there all along is in %v", message.Values)
			}
		}

		for _, lost := range []string{"*", "holder:*", "leases", "state"} {
			testkit.Must(t, f.admin.Del(t.Context(), redistest.Keys(t, f.admin, connectionKeys+lost)...).Err())
			f.pass(3*time.Second + aMoment)
			f.want("stays", "joined")
		}
	})
}

func TestALostReplyLosesNoChange(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		p := f.start()
		p.ConnectString("ann")
		f.pass(aMoment)
		p.Hook.CutAfter(0, true)
		p.ConnectString("brief")()
		f.pass(6 * time.Second)
		f.want("ann", "brief")
		p.Hook.Clear()
		f.pass(time.Second / 2)
		f.want("ann")
	})
}

func TestTheUsersOfAClosedProcessHaveAGraceToConnectElsewhere(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		old, next := f.start(), f.start()
		old.ConnectString("moves")
		disconnect := old.ConnectString("leaves")
		f.pass(2 * time.Second)
		testkit.Must(t, old.Close(t.Context()))
		disconnect()
		f.keepFor(3*time.Second, "moves", "leaves")
		next.ConnectString("moves")
		f.keepFor(2*time.Second-aMoment, "moves", "leaves")
		f.pass(2 * aMoment)
		f.want("moves")
	})
}

func TestAnEraseOrADropEndsConnectionsInEveryProcess(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p, eraser := f.start(), f.start()
		f.pass(50 * time.Second)
		erased := p.ConnectString("erased")
		p.ConnectString("returns")
		p.ConnectString("in grace")()
		p.ConnectString("stays")
		p.In("room").ConnectString("stays")
		f.pass(2 * time.Second)

		// The process hears of it only after it has made the next minute's marks.
		p.Hook.CutAll()
		testkit.Must(t, eraser.ForgetMany(t.Context(), []string{"erased", "returns", "in grace"}))
		testkit.Must(t, eraser.DropEvent(t.Context(), "room"))
		f.pass(9 * time.Second)
		later := p.ConnectString("returns")
		p.Hook.Clear()
		f.pass(3 * time.Second)
		f.want("stays", "returns")
		testkit.Must(t, testkit.SameUsers(storedUsers(f.admin, "room"), nil))

		erased()
		if open := p.Stats().Connections; open != 2 {
			t.Errorf("%d connections are open, want 2", open)
		}
		later()
		f.pass(time.Minute)
		f.want("stays")
		f.wantMarked(eraser, "stays", "stays returns", "stays")
		rig.WantUsers(t, eraser.In("room"), aggregator.Last(time.Hour))
	})
}

func TestAnEraseTakesTheMarksOfAConnectionThatEndedBeforeItsProcessHeard(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p, eraser := f.start(), f.start()
		f.pass(50 * time.Second)
		erased, returns, other := p.ConnectString("erased"), p.ConnectString("returns"), p.ConnectString("other")
		f.pass(2 * time.Second)

		p.Hook.CutAll()
		testkit.Must(t, eraser.ForgetMany(t.Context(), []string{"erased", "returns"}))
		f.pass(20 * time.Second)
		erased()
		returns()
		other()
		f.pass(time.Minute)
		p.ConnectString("returns")()
		f.pass(10 * time.Second)
		p.Hook.Clear()
		f.pass(20 * time.Second)
		f.wantMarked(eraser, "other", "other", "returns")
	})
}

func TestAnEraseTakesTheMarksOfOldConnectionsAndSparesThoseOfNewOnes(t *testing.T) {
	for _, ending := range []string{"reaches Redis again", "is closed", "is killed"} {
		t.Run(ending, func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				spool := aggregator.WithSpool(t.TempDir())
				p, eraser := f.start(spool), f.start()
				f.pass(10 * time.Second)
				for _, id := range []string{"erased", "7", "returns", "visits", "marked", "other"} {
					p.ConnectString(id)
				}
				f.pass(5 * time.Second)
				p.Hook.CutAll()
				f.pass(5 * time.Second)
				p.ConnectString("meanwhile")
				f.pass(5 * time.Second)
				testkit.Must(t, eraser.ForgetMany(t.Context(), []string{"erased", "7", "returns", "visits", "marked", "meanwhile"}))

				f.pass(2 * time.Minute)
				p.ConnectString("returns")
				p.ConnectString("visits")()
				p.MarkAll(aggregator.DefaultEvent, "marked")
				f.pass(time.Minute)
				switch ending {
				case "is closed":
					_ = p.Close(t.Context())
					f.start(spool)
				case "is killed":
					p.Kill()
					f.start(spool)
				default:
					p.Hook.Clear()
				}
				f.pass(10 * time.Second)
				f.wantMarked(eraser, "other", "other", "other returns visits marked", "other returns")
			})
		})
	}
}

func TestAConnectionThatStaysSendsNothingButItsMark(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		p := f.start()
		var scripts, withUsers atomic.Int64
		p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
			if commands[0].Name() == "evalsha" && redistest.Touches(commands, connectionKeys+"leases") {
				scripts.Add(int64(len(commands)))
				if redistest.Touches(commands, "user-") {
					withUsers.Add(1)
				}
			}
			return send()
		})
		// A hundred changes in a second are sent in batches.
		for _, id := range testkit.Names("user-", 0, 100) {
			p.ConnectString(id)
			f.pass(10 * time.Millisecond)
		}
		f.pass(aMoment)
		if sent := withUsers.Swap(0); sent < 10 || sent > 14 { // the first is refused until the erase log has been read
			t.Errorf("the joins took %d scripts, want one every 90 ms", sent)
		}

		scripts.Store(0)
		f.pass(time.Minute)
		if scripts.Load() != 20 || withUsers.Load() > 0 {
			t.Errorf("a minute took %d scripts, %d with users; want only 20 renewals", scripts.Load(), withUsers.Load())
		}
	})
}

func TestNothingRunsBeforeTheFirstConnection(t *testing.T) {
	// It is not parallel, since it looks at all goroutines.
	isRunning := func() bool {
		stacks := make([]byte, 1<<22)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "connection.(*Process)")
	}
	p, ns := rig.Embedded(t)
	ns.Advance(time.Minute)
	if keys := ns.Keys("{conn}:*"); isRunning() || len(keys) > 0 {
		t.Errorf("running = %v, keys = %v", isRunning(), keys)
	}
	p.Connect(1)
	redistest.Eventually(t, time.Minute, func() error {
		if !isRunning() {
			return errors.New("no goroutine runs")
		}
		return nil
	})
	testkit.Must(t, p.Close(t.Context()))
	if isRunning() {
		t.Error("a goroutine runs after Close")
	}
}

func TestRefusedConnectionsAreCountedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t, aggregator.WithMaxEvents(1), func(c *config.Config) { c.Connections.Limit = 2 })
	for range 2 {
		for _, id := range []string{"secret\n", "", "undefined"} {
			p.ConnectString(id)()
		}
		p.In("room:*").ConnectString("secret")()
	}
	p.In("first").Connect(1)
	p.In("past the limit of events").Connect(2)
	p.Connect(3)
	p.Connect(4)
	ns.Advance(0)
	for event, want := range map[string][]string{"first": {"1"}, "past the limit of events": {"2"}, "active": nil} {
		testkit.Must(t, testkit.SameUsers(storedUsers(ns.Client, event), want))
	}
	testkit.Must(t, p.Close(t.Context()))
	p.Connect(5)()

	want := aggregator.Refused{BadID: 6, BadRequest: 2, LimitExceeded: 3, Closed: 1}
	if got := p.Stats().Refused; got != want {
		t.Errorf("refused %+v, want %+v", got, want)
	}
	for _, cause := range []string{"placeholder", "room:*", "open connections", "closed"} {
		p.WantLoggedOnce("not connected", cause)
	}
	p.WantLoggedOnce("not marked")
	if lines := p.Logged("secret"); len(lines) > 0 {
		t.Errorf("the log has a user ID: %q", lines)
	}
}

func TestAProcessKeepsItsUsersOnAFullRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := rig.New(t, server, rig.Config{})
	p := ns.Start(func(c *config.Config) { c.Connections.Renewal = 50 * time.Millisecond })
	p.ConnectString("stays")
	leave := p.ConnectString("leaves")
	ns.Advance(0)

	server.Do("CONFIG", "SET", "maxmemory", 1)
	p.ConnectString("waits")
	leave()
	ns.Advance(5 * time.Second)
	testkit.Must(t, testkit.SameUsers(storedUsers(ns.Client, "active"), []string{"stays"}))
	testkit.WantError(t, p.Stats().ConnectionTrouble, aggregator.ErrUnavailable, "maxmemory")
	leaseEnd := func() float64 {
		return ns.Client.ZRangeWithScores(t.Context(), connectionKeys+"leases", 0, 0).Val()[0].Score
	}
	before := leaseEnd()
	redistest.Eventually(t, time.Minute, func() error {
		if leaseEnd() == before {
			return fmt.Errorf("the lease still ends at %.0f", before)
		}
		return nil
	})

	server.Do("CONFIG", "SET", "maxmemory", 0)
	redistest.Eventually(t, time.Minute, func() error {
		return cmp.Or(testkit.SameUsers(storedUsers(ns.Client, "active"), []string{"stays", "waits"}), p.Stats().ConnectionTrouble)
	})
}

func TestConnectionsSurviveAFailoverThatLosesWrites(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, on redistest.Redis, shard *redistest.Shard, failOver func()) {
		ns := rig.New(t, on, rig.Config{})
		quick := func(c *config.Config) {
			c.Connections.Lease = 2 * time.Second
			c.Connections.Renewal = 400 * time.Millisecond
		}
		p, killed := ns.Start(quick), ns.Start(quick)
		await := func(users ...string) {
			t.Helper()
			redistest.Eventually(t, time.Minute, func() error {
				// A client of its own, since an older one may go on asking the former primary.
				client := on.Connect()
				defer client.Close()
				return testkit.SameUsers(storedUsers(client, "room"), users)
			})
		}
		p.In("room").ConnectString("stays")
		leave := p.In("room").ConnectString("left")
		killed.In("room").ConnectString("killed")
		await("stays", "left", "killed")
		shard.AwaitReplica()
		shard.CutReplication()

		killed.Kill()
		leave()
		p.In("room").ConnectString("joined")
		ns.Advance(5 * time.Second)
		former := shard.Primary
		failOver()
		former.Kill()
		await("stays", "joined")
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		group := redistest.Sentinel(t)
		run(t, group, &group.Shard, group.Failover)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.Cluster(t, redistest.WithReplicas)
		shard := cluster.ShardFor(connectionKeys)
		run(t, cluster, shard, func() { cluster.Failover(shard) })
	})
}
