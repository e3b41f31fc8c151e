package aggregator_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/live"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// viewFilter is the filter of a view. The zero value is none.
type viewFilter struct{ only, except []string }

var (
	withoutStaff = viewFilter{except: []string{"staff", "bot:*"}}
	payingUsers  = viewFilter{only: []string{"plan:*"}, except: []string{"staff"}}
	payingStaff  = viewFilter{only: []string{"plan:pro", "staff"}}
	viewGroups   = []string{"staff", "staff", "bot:crawler", "plan:pro", "plan:pro", "plan:team"}
)

func (v viewFilter) on(t *testing.T, event *aggregator.Event) *aggregator.Event {
	t.Helper()
	if v.only != nil {
		event = testkit.Get(event.Only(v.only...))(t)
	}
	if v.except != nil {
		event = testkit.Get(event.Except(v.except...))(t)
	}
	return event
}

// keep returns those of some users who pass the filter by a plain map.
func (v viewFilter) keep(model *testkit.Model, ids []string) []string {
	ids = slices.Clone(ids)
	for _, group := range slices.Concat(v.only, v.except) {
		members, mustBeMember := model.Everybody(group), slices.Contains(v.only, group)
		ids = slices.DeleteFunc(ids, func(id string) bool {
			_, isMember := slices.BinarySearch(members, id)
			return isMember != mustBeMember
		})
	}
	return ids
}

// changeGroups puts some of the users into groups and takes others out, and gives each change time to arrive.
func (f *liveFleet) changeGroups(users []string) {
	for range 3 {
		ids := []string{pick(f.random, users...), pick(f.random, users...), pick(f.random, users...)}
		f.mark(pick(f.random, f.processes...), aggregator.Marks{Event: pick(f.random, viewGroups...), IDs: ids})
	}
	f.pass(eraseMargin)

	group := pick(f.random, viewGroups...)
	members := f.model.Everybody(group)
	switch {
	case len(members) == 0:
	case group != "staff" && f.random.IntN(3) == 0:
		f.logf("%s is dropped", group)
		f.model.Drop(group)
		testkit.Must(f.t, pick(f.random, f.processes...).DropEvent(ctx, group))
	default:
		p, id := pick(f.random, f.processes...), pick(f.random, members...)
		f.logf("%s takes %q out of %s", f.nameOf(p), id, group)
		f.model.Erase(group, id)
		testkit.Must(f.t, p.In(group).Forget(ctx, id))
	}
	f.pass(twoFlushes)
}

// newStaff returns users whose marks as staff are pending in every process, so that no view without staff may ever have them.
func (f *liveFleet) newStaff() []string {
	f.newcomers++
	ids := []string{strconv.Itoa(5_000_000 + f.newcomers), fmt.Sprint("staff ", f.newcomers)}
	for _, p := range f.processes {
		f.mark(p, aggregator.Marks{Event: "staff", IDs: ids})
	}
	return ids
}

func TestFilteredSetsKeptFromChangesMatchAPlainMap(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	eachSeed(t, 0, 1, func(t *testing.T, seed int) {
		inFleet(t, 3, func(f *liveFleet) {
			f.random = rand.New(rand.NewPCG(uint64(seed), 26))
			f.follow(f.processes[0], "course:1")
			f.startFollowing(f.processes[0], "course:1", withoutStaff)
			f.startFollowing(f.processes[0], aggregator.DefaultEvent, withoutStaff)
			f.startFollowing(f.processes[1], "course:*", payingUsers)
			f.startFollowingByEvent(f.processes[1], "course:*", withoutStaff)
			f.regroup()
			steps := []func(){f.traffic, f.erase, f.outage, f.failover, f.journalGap, f.regroup, f.regroup, f.regroup}
			f.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			for i, step := range steps {
				if i == len(steps)/2 {
					f.startFollowing(f.processes[2], aggregator.DefaultEvent, payingStaff)
					f.startFollowingByEvent(f.processes[0], "course:*", payingUsers)
					f.pass(0)
				}
				step()
				f.wantExact()
			}
		})
	})
}

func (f *liveFleet) regroup() {
	f.markSome(f.processes...)
	staff := f.newStaff()
	f.mark(pick(f.random, f.processes...), aggregator.Marks{Event: "course:1", IDs: staff})
	f.pass(twoFlushes)
	online := f.online("*", time.Now().Add(-liveWindow))
	// Otherwise nearly all would be of a busy page, and few of them names.
	f.changeGroups(slices.Concat(online[:min(5, len(online))], online[max(0, len(online)-15):]))
}

func TestFilteredConnectedUsersMatchAPlainMap(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	eachSeed(t, 0, 1, func(t *testing.T, seed int) {
		inFleet(t, 2, func(f *liveFleet) {
			f.random = rand.New(rand.NewPCG(uint64(seed), 26))
			rooms := &connectedRooms{fleet: f, disconnects: map[string]map[string]func(){"room:1": {}, "room:2": {}}}
			users := slices.Concat(testkit.Spaced(1, 700_000, 6), testkit.Names("user", 0, 8))
			for step := range 4 {
				if step < 2 {
					for _, filter := range []viewFilter{withoutStaff, payingUsers, payingStaff} {
						rooms.follow(f.processes[step%2], filter)
					}
				}
				for range 8 {
					rooms.toggle(pick(f.random, users...))
				}
				for _, id := range f.newStaff() {
					rooms.toggle(id)
				}
				f.pass(6 * time.Second) // the grace of those who have disconnected
				rooms.wantExact()
				f.changeGroups(users)
				rooms.wantExact()
			}
		})
	})
}

// connectedRooms is a plain map of a fleet's connections, and the views of them.
type connectedRooms struct {
	fleet *liveFleet
	// disconnects has the users of each room.
	disconnects map[string]map[string]func()
	checks      []func()
}

func (r *connectedRooms) toggle(id string) {
	f := r.fleet
	room := pick(f.random, "room:1", "room:2")
	if disconnect := r.disconnects[room][id]; disconnect != nil {
		disconnect()
		delete(r.disconnects[room], id)
		return
	}
	r.disconnects[room][id] = pick(f.random, f.processes...).In(room).ConnectString(id)
}

func (r *connectedRooms) connected(selector string) (ids []string) {
	for room, users := range r.disconnects {
		if testkit.Selects(selector, room) {
			ids = append(ids, keysOf(users)...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (r *connectedRooms) wantExact() {
	for _, check := range r.checks {
		check()
	}
}

// follow adds checks of every query and view that takes the window Connected.
func (r *connectedRooms) follow(p *rig.Process, filter viewFilter) {
	f, t, connected := r.fleet, r.fleet.t, aggregator.Connected()
	all := filter.on(t, p.In("room:*"))
	view, watcher := all.Live(connected), all.Watch(connected, time.Second)
	union := f.addFollower(p, "room:*", filter, view.Changes(t.Context()))
	byEvent := f.addFollower(p, "room:*", filter, all.ChangesByEvent(t.Context(), connected))
	union.online, byEvent.online = r.connectedSince, r.connectedSince

	r.checks = append(r.checks, func() {
		same := func(what string, got, want []string) {
			if err := testkit.SameUsers(got, want); err != nil {
				t.Fatalf("%s: %s has %v", union.name, what, err)
			}
		}
		want := filter.keep(&f.model, r.connected("room:*"))
		wantInView(t, view, nil, want...)
		same("the stream", keysOf(union.sets["room:*"]), want)
		same("the set", testkit.Get(rig.IDs(testkit.Get(all.Active(ctx, connected))(t)))(t), want)
		active := testkit.Get(all.Check(ctx, connected, r.connected("room:*")))(t).Active
		maps.DeleteFunc(active, func(_ string, isActive bool) bool { return !isActive })
		same("the check", keysOf(active), want)

		// The cursor alone has the filter, in the other process.
		page := testkit.Get(all.List(ctx, connected, aggregator.Paging{Limit: 2}))(t)
		listed := page.IDs
		for page.NextCursor != "" {
			paging := aggregator.Paging{Limit: 2, Cursor: page.NextCursor}
			page = testkit.Get(pick(f.random, f.processes...).List(ctx, aggregator.Window{}, paging))(t)
			listed = append(listed, page.IDs...)
		}
		same("the list", listed, want)
		counts := []int{page.Count, testkit.Get(all.Count(ctx, connected))(t).Users, testkit.Get(watcher.Count())(t).Users}
		if !slices.Equal(counts, slices.Repeat([]int{len(want)}, 3)) {
			t.Fatalf("%s: the list, the count and the watcher count %v, want %d", union.name, counts, len(want))
		}

		wantEach := map[string]int{"hall": 0}
		for room := range r.disconnects {
			inRoom := filter.keep(&f.model, r.connected(room))
			same("the stream of "+room, keysOf(byEvent.sets[room]), inRoom)
			if len(inRoom) > 0 {
				wantEach[room] = len(inRoom)
			}
		}
		if each := testkit.Get(all.CountEach(ctx, connected, "room:*", "hall"))(t); !maps.Equal(each.Users, wantEach) {
			t.Fatalf("%s: the counts are %v, want %v", union.name, each.Users, wantEach)
		}
	})
}

func (r *connectedRooms) connectedSince(selector string, _ time.Time) []string {
	return r.connected(selector)
}

func TestFilteredQueriesOfConnectedHavePendingMembersAndWarnOfATypo(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p, connected := rig.New(t, s, rig.Config{}).Start(), aggregator.Connected()
		// More staff follow the first page than a later one looks at in one go.
		staff := testkit.Spaced(10, 1, 2100)
		p.Deliver("staff", staff...)
		p.MarkAll("staff", "pending")
		connectAll(p, "room", slices.Concat(staff, []string{"1", "2", "ann", "pending"})...)

		room := viewFilter{except: []string{"staff", "staf"}}.on(t, p.In("room"))
		first := testkit.Get(room.List(ctx, connected, aggregator.Paging{Limit: 2}))(t)
		last := testkit.Get(room.List(ctx, connected, aggregator.Paging{Limit: 1, Cursor: first.NextCursor}))(t)
		if got := slices.Concat(first.IDs, last.IDs); !slices.Equal(got, []string{"1", "2", "ann"}) || last.NextCursor != "" {
			t.Errorf("the pages have %v, and the last has the cursor %q", got, last.NextCursor)
		}
		_, err := payingStaff.on(t, p.In("room")).List(ctx, connected, aggregator.Paging{Cursor: first.NextCursor})
		testkit.WantError(t, err, aggregator.ErrBadRequest, "cursor")

		count := testkit.Get(room.CountCached(ctx, connected, time.Second))(t)
		inView := testkit.Get(ready(room.Live(connected)).Count())(t)
		for _, count := range []aggregator.Count{count, inView, {Users: last.Count, Coverage: last.Coverage}} {
			if count.Users != 3 || !slices.Equal(rig.Codes(count.Warnings), []string{"unknown_event"}) {
				t.Errorf("the count is %+v, want 3 and a warning of the typo", count)
			}
		}
	})
}

func TestAFilteredViewNeverHasAnOwnMarkOrConnectionThatItLeavesOut(t *testing.T) {
	t.Parallel()
	for name, window := range map[string]aggregator.Window{"marks": aggregator.Last(time.Hour), "connections": aggregator.Connected()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inFleet(t, 2, func(f *liveFleet) {
				t, p, other := f.t, f.processes[0], f.processes[1]
				other.Deliver("staff", "7", "ann")
				everybody := ready(p.In("room").Live(window))
				view := ready(withoutStaff.on(t, p.In("room")).Live(window))
				watcher := withoutStaff.on(t, p.In("room")).Watch(window, time.Second)
				staff := p.In("room").Watch(window, time.Second)

				connectAll(p, "room", "7", "ann", "bob")
				wantInView(t, everybody, nil, "7", "ann", "bob")
				for range 40 {
					if testkit.Get(view.Has("ann"))(t) || testkit.Get(view.HasInt(7))(t) {
						t.Fatal("the view has staff")
					}
					f.pass(25 * time.Millisecond)
				}
				wantInView(t, view, nil, "bob")
				if with, without := testkit.Get(staff.Count())(t), testkit.Get(watcher.Count())(t); with.Users != 3 || without.Users != 1 {
					t.Errorf("the watchers count %d with staff and %d without", with.Users, without.Users)
				}

				// The process's own erase is in its views when it returns.
				testkit.Must(t, p.In("staff").Forget(ctx, "ann"))
				wantInView(t, view, nil, "ann", "bob")
				everybody.Stop()
				p.MarkAll("bot:1", "bob")
				f.pass(time.Second)
				wantInView(t, view, nil, "ann")

				watcher.Stop()
				_, err := watcher.Count()
				testkit.WantError(t, err, aggregator.ErrClosed)
				p.Kill()
				wantInView(t, view, aggregator.ErrClosed)
			})
		})
	}
}

func TestAUserWhoJoinsAGroupLeavesEvenInAGracePeriod(t *testing.T) {
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		t, p, other := f.t, f.processes[0], f.processes[1]
		other.Deliver("staff", "1")
		other.Deliver("room", "7", "ann")
		view := ready(withoutStaff.on(t, p.In("room")).Live(aggregator.Last(liveWindow)))
		f.passUntil(57)
		f.pass(time.Minute)
		heal := f.cutOff(p)
		f.pass(4 * time.Second)
		wantInView(t, view, aggregator.ErrUnavailable, "7", "ann")
		heal()
		f.pass(twoFlushes)
		wantInView(t, view, nil, "7", "ann") // whose minute has left the window

		other.Deliver("staff", "ann")
		f.pass(time.Second)
		wantInView(t, view, nil, "7")
	})
}

func TestAnErasedMemberWhoIsBackAtOnceIsNoLongerInTheGroup(t *testing.T) {
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		t, p, other := f.t, f.processes[0], f.processes[1]
		other.Deliver("plan:pro", "7", "ann", "bob")
		other.Deliver("room", "7", "ann", "bob")
		view := ready(payingUsers.on(t, p.In("room")).Live(aggregator.Last(time.Hour)))
		f.pass(eraseMargin)
		wantInView(t, view, nil, "7", "ann", "bob")

		testkit.Must(t, other.ForgetMany(ctx, []string{"7", "ann"}))
		other.Deliver("room", "7", "ann")
		f.pass(twoFlushes)
		wantInView(t, view, nil, "bob")
	})
}

func TestTenThousandViewsWithOneFilterSendTheCommandsOfOne(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	inFleet(t, 3, func(f *liveFleet) {
		const tenants, busy, seconds = 10_000, 200, 4
		t, ofOne, ofAll, writer := f.t, f.processes[0], f.processes[1], f.processes[2]
		window := aggregator.Last(5 * time.Minute)
		writer.MarkAll("staff", "0")
		for tenant := range busy {
			writer.MarkAll(smallEvent(tenant), "0")
		}
		f.pass(twoFlushes)
		withoutStaff.on(t, ofOne.In(smallEvent(0))).Live(window)
		views := make([]*aggregator.Live, tenants)
		for tenant := range views {
			views[tenant] = withoutStaff.on(t, ofAll.In(smallEvent(tenant))).Live(window)
		}
		f.pass(twoFlushes)

		sentForOne, sentForAll := redistest.Record(ofOne.Client), redistest.Record(ofAll.Client)
		for second := range seconds {
			for tenant := range busy {
				writer.MarkAll(smallEvent(tenant), strconv.Itoa(second+1))
			}
			writer.MarkAll("staff", strconv.Itoa(second)) // who came a second ago
			testkit.Must(t, writer.Flush(ctx))
			f.pass(time.Second)
		}
		forOne, forAll := len(sentForOne.Commands()), len(sentForAll.Commands())
		t.Logf("commands for one view: %d, for all: %d", forOne, forAll)
		if forOne < seconds || forAll > forOne+1 {
			t.Errorf("one view took %d commands, and %d took %d", forOne, tenants, forAll)
		}
		for _, view := range views[:busy] {
			wantInView(t, view, nil, strconv.Itoa(seconds))
		}
	})
}

func TestViewsHaveALimitOfDifferentFilters(t *testing.T) {
	t.Parallel()
	p, _ := rig.Embedded(t)
	p.Hook.CutAll() // the views need not load
	open := func(event string, group int) *aggregator.Live {
		return viewFilter{only: []string{smallEvent(group)}}.on(t, p.In(event)).Live(aggregator.Last(time.Minute))
	}
	isRefused := func(view *aggregator.Live) bool {
		_, err := view.Count()
		return errors.Is(err, aggregator.ErrBusy)
	}
	first := open("room", 0)
	for group := 1; group < live.MaxFilters; group++ {
		open("room", group)
	}
	if isRefused(open("hall", 1)) || !isRefused(open("room", live.MaxFilters)) {
		t.Error("at the limit, a view with a known filter must start, and one with a new filter must not")
	}
	first.Stop()
	if isRefused(open("room", live.MaxFilters)) {
		t.Error("a view that has stopped still takes the room of its filter")
	}
}
