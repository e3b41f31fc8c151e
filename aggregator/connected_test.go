package aggregator_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func connectAll(p *rig.Process, event string, ids ...string) (disconnects []func()) {
	for _, id := range ids {
		disconnects = append(disconnects, p.In(event).ConnectString(id))
	}
	return disconnects
}

func TestEveryQueryOfConnectedHasAllProcesses(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		berlin := testkit.Get(time.LoadLocation("Europe/Berlin"))(t)
		n := rig.New(t, s, rig.Config{Zone: berlin})
		here, there := n.Start(), n.Start()
		connected := aggregator.Connected()
		connectAll(there, "room:1", "ann", "7")
		connectAll(there, "room:2", "ann")
		there.Deliver("room:1", "only-marked")
		n.Advance(time.Second)
		rig.WantUsers(t, here.In("room:*"), connected, "7", "ann")

		// The process's own connections need not have reached Redis, even for an answer from memory.
		here.Hook.CutAll()
		connectAll(here, "room:2", "bob")
		counts := testkit.Get(here.CountEachCached(ctx, connected, time.Second, "room:*", "room:3"))(t)
		if want := map[string]int{"room:1": 2, "room:2": 2, "room:3": 0}; !maps.Equal(counts.Users, want) {
			t.Errorf("the counts are %v, want %v", counts.Users, want)
		}
		presence := testkit.Get(here.In("room:*").CheckCached(ctx, connected, []string{"bob", "cy"}, time.Second))(t)
		if want := map[string]bool{"bob": true, "cy": false}; !maps.Equal(presence.Active, want) {
			t.Errorf("the check gives %v, want %v", presence.Active, want)
		}
		listing := testkit.Get(here.In("room:2").ListCached(ctx, connected, aggregator.Paging{}, time.Second))(t)
		testkit.Must(t, testkit.SameUsers(listing.IDs, []string{"ann", "bob"}))
		_, err := here.In("room:2").Count(ctx, connected)
		testkit.WantError(t, err, aggregator.ErrUnavailable)
		here.Hook.Clear()

		if !testkit.Get(here.In("room:1").IsActive(ctx, connected, "7"))(t) {
			t.Error("a connected user is not active")
		}
		empty := testkit.Get(here.In("empty").Count(ctx, connected))(t)
		isNow := empty.AsOf.Equal(n.Now()) && empty.From.Equal(empty.AsOf) && empty.To.Equal(empty.AsOf)
		if empty.Users != 0 || empty.Warnings != nil || !isNow || empty.AsOf.Location().String() != berlin.String() {
			t.Errorf("an empty room gives %+v, want nobody now in Berlin, and no warning", empty)
		}
	})
}

func TestAListOfConnectedUsersGoesOnInAnyProcess(t *testing.T) {
	t.Parallel()
	here, n := rig.Embedded(t)
	there := n.Start()
	connectAll(here, "room", "bob", "10", "268435456", "9", "0", "007", "ann")
	leave := connectAll(here, "room", "aa")[0]
	n.Advance(time.Second)

	page := testkit.Get(here.In("room").List(ctx, aggregator.Connected(), aggregator.Paging{Limit: 6}))(t)
	listed, cursor := page.IDs, page.NextCursor
	leave() // the user at whom the cursor stands
	connectAll(here, "room", "1", "zoe")
	n.Advance(10 * time.Second)
	for page.NextCursor != "" {
		page = testkit.Get(there.List(ctx, aggregator.Window{}, aggregator.Paging{Limit: 1, Cursor: page.NextCursor}))(t)
		listed = append(listed, page.IDs...)
	}
	want := []string{"0", "9", "10", "007", "268435456", "aa", "ann", "bob", "zoe"}
	if !slices.Equal(listed, want) || page.Count != 8 {
		t.Errorf("the pages have %v and a count of %d, want %v and that of the first page", listed, page.Count, want)
	}

	_, err := there.In("other").List(ctx, aggregator.Connected(), aggregator.Paging{Cursor: cursor})
	testkit.WantError(t, err, aggregator.ErrBadRequest, "room")
	_, err = there.List(ctx, aggregator.Connected(), aggregator.Paging{Cursor: cursor[1:]})
	testkit.WantError(t, err, aggregator.ErrBadRequest, "cursor")
}

func TestTheSetOfConnectedUsersCombinesWithOthers(t *testing.T) {
	t.Parallel()
	p, n := rig.Embedded(t)
	p.Deliver("paid", "7", "8", "ann", "bob")
	testkit.Must(t, p.ForgetMany(ctx, testkit.Names("erased", 0, 50)))
	p.MarkAll("paid", "pending")
	connectAll(p, "room", "7", "9", "ann", "pending", "never-delivered")
	connected := testkit.Get(p.In("room").Active(ctx, aggregator.Connected()))(t)
	paid := testkit.Get(p.In("paid").Active(ctx, aggregator.Period("all")))(t)
	n.Advance(time.Second)

	both := testkit.Get(connected.And(ctx, paid))(t)
	testkit.Must(t, testkit.SameUsers(testkit.Get(rig.IDs(both))(t), []string{"7", "ann", "pending"}))
	unpaid := testkit.Get(connected.AndNot(ctx, paid))(t)
	testkit.Must(t, testkit.SameUsers(testkit.Get(rig.IDs(unpaid))(t), []string{"9", "never-delivered"}))
}

func TestQueriesOfHistoryRefuseConnected(t *testing.T) {
	t.Parallel()
	p, _ := rig.Embedded(t)
	connected, day := aggregator.Connected(), aggregator.Day
	errorOf := func(_ any, err error) error { return err }
	segment := aggregator.Segment{All: []aggregator.Term{{Window: connected}}}
	for name, err := range map[string]error{
		"Series":    errorOf(p.Series(ctx, connected, day)),
		"Activity":  errorOf(p.Activity(ctx, connected, day, "7")),
		"Frequency": errorOf(p.Frequency(ctx, connected, day)),
		"Lifecycle": errorOf(p.Lifecycle(ctx, connected, day)),
		"Retention": errorOf(p.Retention(ctx, connected, aggregator.RetentionOptions{})),
		"LastSeen":  errorOf(p.LastSeen(ctx, connected, []string{"7"})),
		"Segment":   errorOf(p.Segment(ctx, segment, aggregator.Paging{})),
		"AtLeast":   errorOf(p.List(ctx, connected.AtLeast(2, day), aggregator.Paging{})),
	} {
		t.Run(name, func(t *testing.T) { testkit.WantError(t, err, aggregator.ErrBadWindow, "no history") })
	}
}

func wantInView(t *testing.T, view *aggregator.Live, wantErr error, ids ...string) {
	t.Helper()
	count, err := view.Count()
	if wantErr == nil {
		testkit.Must(t, err)
	} else {
		testkit.WantError(t, err, wantErr)
	}
	isMissing := func(id string) bool {
		has, _ := view.Has(id)
		return !has
	}
	if count.Users != len(ids) || slices.ContainsFunc(ids, isMissing) {
		t.Fatalf("the view has %d users, want %v", count.Users, ids)
	}
}

func TestAViewOfConnectedFollowsAnotherProcessThroughFaults(t *testing.T) {
	t.Parallel()
	const promptly = 200 * time.Millisecond
	inFleet(t, 2, func(f *liveFleet) {
		t, here, there := f.t, f.processes[0], f.processes[1]
		view := here.In("room:*").Live(aggregator.Connected())
		defer view.Stop()
		watcher := here.In("room:1").Watch(aggregator.Connected(), time.Second)
		defer watcher.Stop()
		<-view.Ready()
		left := make(chan string, 10)
		go func() {
			for change, err := range view.Changes(ctx) {
				if err != nil {
					continue // the test causes faults
				}
				for _, id := range change.Left {
					left <- id
				}
			}
		}()

		connectAll(here, "room:2", "own")
		wantInView(t, view, nil, "own")
		promote := f.replicate()
		disconnects := connectAll(there, "room:1", "ann", "bob")
		f.pass(promptly)
		wantInView(t, view, nil, "own", "ann", "bob")
		if count := testkit.Get(watcher.Count())(t); count.Users != 2 {
			t.Errorf("the watcher counts %d, want 2", count.Users)
		}

		here.Hook.CutAll()
		f.pass(time.Second)
		wantInView(t, view, aggregator.ErrUnavailable, "own", "ann", "bob")
		promote()
		here.Hook.Clear()
		f.pass(20 * time.Second)
		wantInView(t, view, nil, "own", "ann", "bob")
		if len(left) > 0 {
			t.Fatalf("%s has left in a failover", <-left)
		}

		disconnects[0]()
		f.pass(5*time.Second + promptly)
		wantInView(t, view, nil, "own", "bob")
		if len(left) != 1 || <-left != "ann" || time.Since(view.AsOf()) > promptly {
			t.Errorf("the view, which is as of %v ago, has not told that ann alone has left", time.Since(view.AsOf()))
		}
	})
}

func TestAnErasedUserLeavesTheCopyEvenIfRedisHasJustLostThem(t *testing.T) {
	t.Parallel()
	inFleet(t, 3, func(f *liveFleet) {
		t, here, there, eraser := f.t, f.processes[0], f.processes[1], f.processes[2]
		view := here.In("room").Live(aggregator.Connected())
		defer view.Stop()
		connectAll(there, "room", "ann", "bob", "cy")
		f.pass(time.Second)
		there.Hook.CutAll()
		testkit.Must(t, f.admin.Eval(ctx,
			`return redis.call('DEL', unpack(redis.call('KEYS', '*{conn}*')))`, nil).Err())
		f.pass(8 * time.Second) // an erase's age goes by the real clock, and must not reach back to before the loss

		testkit.Must(t, here.Forget(ctx, "ann"))
		wantInView(t, view, nil, "bob", "cy")
		testkit.Must(t, eraser.Forget(ctx, "bob"))
		f.pass(2 * time.Second)
		wantInView(t, view, nil, "cy")
	})
}

func TestTenThousandViewsOfConnectedSendTheCommandsOfOne(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	client := s.Client()
	sent := redistest.Record(client)
	redistest.UnderFakeTime(t, client).Run(func(t *testing.T) {
		p := rig.Start(t, client)
		open := func(first, count int) {
			views := make([]*aggregator.Live, count)
			for i := range views {
				views[i] = p.In(fmt.Sprint("tenant:", first+i)).Live(aggregator.Connected())
			}
			for _, view := range views {
				<-view.Ready()
				wantInView(t, view, nil)
			}
		}
		commands := func() int {
			stats := testkit.Get(client.InfoMap(ctx, "stats").Result())(t)
			return testkit.Get(strconv.Atoi(stats["Stats"]["total_commands_processed"]))(t)
		}
		// This is long enough for the background tasks to make little difference.
		// Redis's own count has the commands within scripts too.
		commandsInHalfAMinute := func() int {
			before := commands()
			time.Sleep(30 * time.Second)
			return commands() - before
		}

		open(0, 1)
		time.Sleep(10 * time.Second) // for the checks that a process makes at its start
		one := commandsInHalfAMinute()
		sent.Reset()
		open(1, 9999)
		trips := sent.RoundTrips()
		all := commandsInHalfAMinute()
		t.Logf("opening took %d round trips; one view sends %d commands, and all %d", trips, one, all)
		if all > one+one/10 || trips > 2500 {
			t.Errorf("one view sends %d commands, and 10,000 send %d; opening them took %d round trips", one, all, trips)
		}
	})
}
