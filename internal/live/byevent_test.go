package live

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

var onlineInRooms = termOf("room:*", online.Window)

// wantAnnounced checks a view by event both ways round. A user is spelt as in "room:1 ann".
func wantAnnounced(t *testing.T, view *View, want ...string) {
	t.Helper()
	var byEvent, byUser []string
	events := 0
	view.eachAnnounced(func(event string, small []uint32, names []nameKey) {
		events++
		for id := range idsOf(small, names).All() {
			byEvent = append(byEvent, event+" "+id)
		}
	})
	view.needIndex()
	view.mu.Lock()
	defer view.mu.Unlock()
	for _, id := range []string{"7", "ann", "bob"} {
		for _, event := range view.announcedIn(id) {
			byUser = append(byUser, event+" "+id)
		}
	}
	slices.Sort(byEvent)
	slices.Sort(byUser)
	if !slices.Equal(byEvent, want) || !slices.Equal(byUser, want) || view.announced != len(want) {
		t.Errorf("%d users: %q by event and %q by user, want %q", view.announced, byEvent, byUser, want)
	}
	if len(view.events) != events {
		t.Errorf("the view keeps %d events, of which %d have users", len(view.events), events)
	}
}

func TestAViewByEventHoldsAbsentUsersInAGracePeriodAndThenForgetsTheirEvents(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.byEvent = map[string][]string{"room:1": {"ann", "7"}, "room:2": {"ann"}, "room:3": {"bob"}}
		view, _ := hub.OpenByEvent(onlineInRooms)
		synctest.Wait()
		wantAnnounced(t, view, "room:1 7", "room:1 ann", "room:2 ann", "room:3 bob")

		engine.erase("bob")
		engine.set(func() { engine.byEvent, engine.unexpired = map[string][]string{"room:2": {"ann"}}, true })
		pass(graceLength)
		wantAnnounced(t, view, "room:1 7", "room:1 ann", "room:2 ann")
		pass(interval)
		wantAnnounced(t, view, "room:2 ann")
	})
}

func TestAViewByEventTakesPushes(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		view, _ := hub.OpenByEvent(inRooms)
		source := connectedOf(hub)
		source.push(connection.ByEvent,
			connection.Change{Event: "room:1", Joined: []string{"ann"}},
			connection.Change{Event: "room:2", Joined: []string{"ann", "7"}})
		wantAnnounced(t, view, "room:1 ann", "room:2 7", "room:2 ann")

		source.push(connection.ByEvent,
			connection.Change{Event: "room:1", Left: []string{"ann"}},
			connection.Change{Event: "room:3", Left: []string{"bob"}}) // who came and went unannounced
		wantAnnounced(t, view, "room:2 7", "room:2 ann")
	})
}

func TestAnIndexThatIsMadeDuringPushesHasThoseWhoStay(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		view, _ := hub.OpenByEvent(inRooms)
		source := connectedOf(hub)
		ids := make([]string, 20*indexedAtOnce)
		for i := range ids {
			ids[i] = fmt.Sprint(i)
		}
		source.push(connection.ByEvent, connection.Change{Event: "room:1", Joined: ids})

		go view.needIndex()
		for moving := range slices.Chunk(ids, 100) {
			source.push(connection.ByEvent,
				connection.Change{Event: "room:1", Left: moving}, connection.Change{Event: "room:2", Joined: moving})
			runtime.Gosched()
		}
		synctest.Wait()
		for _, id := range ids {
			if events := view.announcedIn(id); !slices.Equal(events, []string{"room:2"}) {
				t.Fatalf("user %s is in %q, want only room:2", id, events)
			}
		}
	})
}

func TestARefusedUserLeavesEvenInAGracePeriodAndIsSoonForgotten(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		refuse := func(event string, ids ...string) {
			hub.NoteRefusal(buffer.Entry{Event: event, Minute: calendar.MinuteOf(time.Now()), Users: ident.UsersOf(ids...)})
		}
		engine.has("ann", "7", "bob")
		view := load(hub, online)
		load(hub, onlineInRooms)

		refuse(online.Event, "ann", "7")
		refuse("room:1", "bob")
		engine.set(func() { engine.users, engine.lostWrites = nil, true })
		pass(interval)
		wantUsers(t, view, "bob")

		pass(3 * hub.refusals.life)
		if hub.refusals.has(online.Event, "ann") {
			t.Error("an old refusal is still kept")
		}
	})
}

func TestViewsThatOpenDuringAPollShareTheNext(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		const tabs = 1000
		answered := make(chan struct{})
		engine.duringPoll = func([]query.Question) { <-answered }
		load(hub, online)
		for i := range 2 * tabs {
			_, release := hub.Open(termOf(fmt.Sprint("room:", i), calendar.Window{}))
			if i%2 == 0 {
				release()
			}
		}
		close(answered)
		synctest.Wait()
		if polls := engine.takePolls(); len(polls) != 2 || len(polls[1]) != tabs {
			t.Errorf("%d polls, want the first and then one for the %d views that are still open", len(polls), tabs)
		}
	})
}

func TestReleasedViewsLeaveNothingInTheHub(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.users, engine.byEvent = []string{"ann"}, map[string][]string{"room:1": {"ann"}}
		load(hub, termOf("hall", calendar.Window{}))
		var released []weak.Pointer[View]
		for _, open := range []func(query.FilteredTerm) (*View, func()){hub.Open, hub.OpenByEvent} {
			for _, term := range []query.FilteredTerm{onlineInRooms, termOf("room:1*", calendar.Window{}), inRooms} {
				view, release := open(term)
				synctest.Wait()
				release()
				synctest.Wait()
				released = append(released, weak.Make(view))
			}
		}

		runtime.GC()
		for _, view := range released {
			if kept := view.Value(); kept != nil {
				t.Errorf("the view of %v is still reachable", kept.key())
			}
		}
		if hub.routes.bySelector.Selects("room:1") || hub.room() != MaxUsers-1 {
			t.Errorf("marks are still routed, or the room for %d users is wrong", hub.room())
		}
	})
}
