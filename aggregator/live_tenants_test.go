package aggregator_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// idSpellings spell the nth user as an integer, and as a UUID.
var idSpellings = map[string]func(n int) string{
	"integers": strconv.Itoa,
	"UUIDs":    func(n int) string { return fmt.Sprintf("%08x-9dc0-11d1-b245-5ffdce74fad2", n) },
}

func TestTenThousandViewsSendRedisTheCommandsOfOne(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for kind, idOf := range idSpellings {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			inFleet(t, 3, func(f *liveFleet) {
				const tenants, known, seconds, busyEachSecond = 10_000, 500, 4, 50
				ofOne, ofAll, writer := f.processes[0], f.processes[1], f.processes[2]
				window := aggregator.Last(5 * time.Minute)
				f.passUntil(60 - 2*seconds + 2) // so that the window slides while commands are counted
				want := make([]int, tenants)
				join := func(tenant, user int) {
					want[tenant]++
					writer.MarkAll(smallEvent(tenant), idOf(user))
				}
				for tenant := range known {
					join(tenant, tenant)
				}
				f.pass(twoFlushes)
				one := ofOne.In(smallEvent(0)).Live(window)
				views := make([]*aggregator.Live, tenants)
				for tenant := range views {
					views[tenant] = ofAll.In(smallEvent(tenant)).Live(window)
				}
				f.pass(twoFlushes)

				sentForOne, sentForAll := redistest.Record(ofOne.Client), redistest.Record(ofAll.Client)
				wantCommands := func(extraForEachPoll int, mark func(second, i int)) {
					f.t.Helper()
					sentForOne.Reset()
					sentForAll.Reset()
					for second := range seconds {
						for i := range busyEachSecond {
							mark(second, i)
						}
						testkit.Must(f.t, writer.Flush(ctx)) // its regular flush would race with the polls
						f.pass(time.Second)
					}
					f.pass(time.Second)
					forOne, forAll := len(sentForOne.Commands()), len(sentForAll.Commands())
					f.t.Logf("commands for one view: %d, for all: %d", forOne, forAll)
					if forOne < seconds || forAll > forOne+seconds*extraForEachPoll+1 {
						f.t.Errorf("one view took %d commands, and %d took %d", forOne, tenants, forAll)
					}
				}
				wantCommands(0, func(second, i int) { join(i*(second+1), i*(second+1)+second+1) })
				// Events and names that the process has never seen are read once, by a script for each lane.
				wantCommands(1+bitpage.Partitions, func(second, i int) {
					fresh := known + second*busyEachSecond + i
					join(fresh, fresh)
				})

				for tenant, view := range slices.Concat(views, []*aggregator.Live{one}) {
					if count := testkit.Get(view.Count())(f.t); count.Users != want[tenant%tenants] {
						f.t.Fatalf("view %d has %d users, want %d", tenant, count.Users, want[tenant%tenants])
					}
				}
			})
		})
	}
}

func TestSmallViewsTakeLittleMemoryAndLeaveNoneBehind(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	testkit.InChildProcess(t, func(liveHeap func() int64) {
		// The caches, which have limits of their own, remember a little of each event.
		const tenants, bytesForEach, bytesInCaches = 500, 3000, 250
		agg := rig.Start(t, redistest.Real(t).Client())
		window := aggregator.Last(time.Hour)
		for tenant := range tenants {
			agg.MarkAll(smallEvent(tenant), "7", idSpellings["UUIDs"](tenant))
		}
		testkit.Must(t, agg.Flush(ctx))
		ready(agg.Live(window)) // which stays, so that the hub is never empty
		// visit opens a view of each tenant and of as many events that do not exist, and returns the heap with them.
		visit := func(round int) (heap int64) {
			var views []*aggregator.Live
			for tenant := range tenants {
				views = append(views, agg.In(smallEvent(tenant)).Live(window))
				views = append(views, agg.In(smallEvent((round+1)*tenants+tenant)).Live(window))
			}
			for _, view := range views {
				testkit.Get(ready(view).Count())(t)
			}
			heap = liveHeap()
			for _, view := range views {
				view.Stop()
			}
			return heap
		}
		visit(0)
		before := liveHeap()
		each := (visit(1) - before) / (2 * tenants)
		for round := 2; round < 6; round++ {
			visit(round)
		}
		left := (liveHeap() - before) / (10 * tenants)
		t.Logf("a view takes %d bytes, and leaves %d", each, left)
		if each > bytesForEach || left > bytesInCaches {
			t.Errorf("a view takes %d bytes and leaves %d, want at most %d and %d", each, left, bytesForEach, bytesInCaches)
		}
	})
}

func TestEachOfManyViewsHasItsOwnWarnings(t *testing.T) {
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		const tenants = 150
		watcher, other := f.processes[0], f.processes[1]
		views := map[string]*aggregator.Live{}
		for tenant := range tenants {
			for _, selector := range []string{fmt.Sprint("room:", tenant), fmt.Sprint("team:", tenant, ":*")} {
				views[selector] = watcher.In(selector).Live(aggregator.Last(time.Hour))
			}
		}
		wantKnown := func(known ...string) {
			f.t.Helper()
			f.pass(2 * twoFlushes)
			for selector, view := range views {
				want := []string{"unknown_event"}
				if slices.Contains(known, selector) {
					want = nil
				}
				if got := rig.Codes(testkit.Get(view.Count())(f.t).Warnings); !slices.Equal(got, want) {
					f.t.Fatalf("the view of %s warns %q, want %q", selector, got, want)
				}
			}
		}
		other.MarkAll("room:0", "7")
		other.MarkAll("room:9", "7")
		other.MarkAll("team:1:chat", "7")
		longAgo := time.Now().Add(-2 * time.Hour)
		testkit.Must(f.t, other.MarkBatch(aggregator.Marks{Event: "team:20:chat", IDs: []string{"7"}, At: longAgo}))
		wantKnown("room:0", "room:9", "team:1:*", "team:20:*")

		testkit.Must(f.t, other.DropEvent(ctx, "room:9"))
		wantKnown("room:0", "team:1:*", "team:20:*")
	})
}

func TestChangesByEventKeepEachEventApart(t *testing.T) {
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		watcher, other := f.processes[0], f.processes[1]
		c := f.followByEvent(watcher, "room:*")
		f.deliver(other, "room:1", "ann", "7")
		f.deliver(watcher, "hall", "bob")
		f.passUntil(0)
		f.deliver(watcher, "room:2", "ann")
		f.followByEvent(other, "room:*")
		f.wantExact()

		f.passUntil(1)
		f.wantExact()
		if len(c.sets["room:1"]) != 0 || !c.sets["room:2"]["ann"] {
			f.t.Errorf("sets = %v, want ann in room:2 alone", c.sets)
		}
	})
}

func TestOnePollThatChangesThousandsOfEventsDropsNoConsumer(t *testing.T) {
	t.Parallel()
	inFleet(t, 1, func(f *liveFleet) {
		const rooms = 2000
		p := f.processes[0]
		running, stop := context.WithTimeout(ctx, 10*time.Second)
		defer stop()
		joined := map[string]int{}
		for change, err := range p.In("room:*").ChangesByEvent(running, aggregator.Last(time.Hour)) {
			testkit.Must(f.t, err)
			if change.Snapshot {
				if !change.Reset || !change.Complete || change.Users != 0 {
					f.t.Fatalf("the snapshot of nobody is %+v", change)
				}
				for room := range rooms {
					p.MarkAll(fmt.Sprint("room:", room), "7")
				}
				f.pass(twoFlushes) // in which this consumer takes nothing
				continue
			}
			joined[change.Event] += len(change.Joined)
			if joined[change.Event] != 1 || change.Users != 1 {
				f.t.Fatalf("the change %+v has not the one user of its event", change)
			}
			if len(joined) == rooms {
				return
			}
		}
		f.t.Errorf("%d events have had a change, want %d", len(joined), rooms)
	})
}

func TestUsersWhoseMarksAreGivenUpLeaveAndStartNoGracePeriod(t *testing.T) {
	t.Parallel()
	five := []string{"ann", "bob", "cy", "di", "ed"}
	for name, c := range map[string]struct {
		limit aggregator.Option
		event func(user int) string
	}{
		"names":  {aggregator.WithMaxNames(2), func(int) string { return "room:0" }},
		"events": {aggregator.WithMaxEvents(5), func(user int) string { return fmt.Sprint("room:", user+1) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inFleet(t, 2, func(f *liveFleet) {
				// This process flushes when it is told to, and polls whenever its clock jumps.
				clock := config.NewManualClock(time.Now())
				f.processes[0].Kill()
				p, other := rig.Start(f.t, f.processes[0].Client, c.limit, rig.WithClock(clock)), f.processes[1]
				for _, event := range []string{"room:0", "hall:1", "hall:2"} {
					other.Deliver(event, "7")
				}
				union, byEvent := f.follow(p, "room:*"), f.followByEvent(p, "room:*")
				poll := func(after time.Duration) {
					clock.Advance(after)
					f.pass(0)
				}
				poll(2*time.Minute - 2*time.Second)
				for user, id := range five {
					p.MarkAll(c.event(user), id)
				}
				poll(0)
				if len(union.users) != 1+len(five) {
					f.t.Fatalf("before the flush the users are %v, want all five and 7", union.users)
				}

				testkit.WantError(f.t, p.Flush(ctx), aggregator.ErrLimitExceeded)
				poll(0)
				stored := testkit.Get(p.Users(ctx, "room:*", aggregator.Last(liveWindow)))(f.t)
				testkit.Must(f.t, testkit.SameUsers(keysOf(union.users), stored))
				for _, id := range five {
					if has := testkit.Get(union.live.Has(id))(f.t); has != union.users[id] || has != byEvent.has(id) {
						f.t.Errorf("%s is in the view: %t, in its changes: %t, by event: %t", id, has, union.users[id], byEvent.has(id))
					}
				}
				if len(stored) > len(five) {
					f.t.Fatalf("%q are stored, so nobody was refused", stored)
				}

				poll(2 * time.Second) // in a grace period, user 7 would outstay their minute
				if union.has("7") || byEvent.has("7") {
					f.t.Error("a user has stayed who has expired")
				}
			})
		})
	}
}
