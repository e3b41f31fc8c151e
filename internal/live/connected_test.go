package live

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

var inRooms = termOf("room:*", calendar.Connected())

// fakeConnected has at most one receiver of each detail. Like the real copy, it holds its lock during a push.
type fakeConnected struct {
	mu        sync.Mutex
	receivers [3]connection.Receiver
}

func connectedOf(hub *Hub) *fakeConnected { return hub.config.Connected.(*fakeConnected) }

func (c *fakeConnected) Follow(_ string, detail connection.Detail, receiver connection.Receiver) (stop func()) {
	set := func(receiver connection.Receiver) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.receivers[detail] = receiver
	}
	set(receiver)
	return func() { set(nil) }
}

func (*fakeConnected) AsOf() time.Time         { return time.Now() }
func (*fakeConnected) Refresh(context.Context) {}

func (c *fakeConnected) send(detail connection.Detail, update connection.Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	update.AsOf = time.Now()
	c.receivers[detail].Receive(update)
}

func (c *fakeConnected) push(detail connection.Detail, changes ...connection.Change) {
	c.send(detail, connection.Update{Changes: changes})
}

func (c *fakeConnected) wantNoReceivers(t *testing.T) {
	t.Helper()
	synctest.Wait()
	if c.receivers != [3]connection.Receiver{} {
		t.Errorf("receivers = %v, want none", c.receivers)
	}
}

func TestAViewOfWhoIsConnectedFollowsPushesAndNeverPolls(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		source := connectedOf(hub)
		view, release := hub.Open(inRooms)
		wantError(t, errorOf(view), fault.ErrUnavailable)
		source.push(connection.Union, connection.Change{Joined: []string{"ann", "7"}})
		changes := follow(t, hub, view)

		source.receivers[connection.Union].Connected("room:1", "bob")
		source.receivers[connection.Union].Connected("room:1", "cy")
		mark(t, hub, "di")
		wantUsers(t, view, "ann", "7", "bob", "cy")
		source.push(connection.Union, connection.Change{Joined: []string{"bob"}, Left: []string{"7", "cy"}})
		wantUsers(t, view, "ann", "bob")
		changes.want("snapshot +7 +ann", "+bob -7")

		pass(time.Minute)
		if count, _ := view.Count(); !count.AsOf.Equal(time.Now()) || len(engine.takePolls()) > 0 {
			t.Errorf("a quiet view is as of %v, want %v and no poll", count.AsOf, time.Now())
		}
		release()
		source.wantNoReceivers(t)
	})
}

func TestAViewThatIsPushedInPartsIsLoadedOnlyByTheLast(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		source := connectedOf(hub)
		view, _ := hub.Open(inRooms)
		changes := follow(t, hub, view)
		source.send(connection.Union, connection.Update{Changes: []connection.Change{{Joined: []string{"ann", "bob"}}}, IsPartial: true})
		wantError(t, errorOf(view), fault.ErrUnavailable)
		changes.want()

		source.push(connection.Union, connection.Change{Joined: []string{"bob", "cy"}})
		wantUsers(t, view, "ann", "bob", "cy")
		changes.want("snapshot +ann +bob +cy")
	})
}

func TestAFailedPushKeepsTheLastAnswerAndItsTime(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		source := connectedOf(hub)
		view, watcher := load(hub, inRooms), hub.Watch(inRooms, time.Hour)
		sendToBoth := func(update connection.Update) {
			source.send(connection.Union, update)
			source.send(connection.CountOnly, update)
		}
		wantBoth := func(asOf time.Time, wantErr error) {
			t.Helper()
			for _, count := range []func() (query.Count, error){view.Count, watcher.Count} {
				got, err := count()
				wantError(t, err, wantErr)
				if got.Users != 1 || !got.AsOf.Equal(asOf) {
					t.Errorf("count = %d as of %v, want 1 as of %v", got.Users, got.AsOf, asOf)
				}
			}
		}
		sendToBoth(connection.Update{Changes: []connection.Change{{Joined: []string{"ann"}}}, Users: 1})
		changes := follow(t, hub, view)

		pass(time.Minute)
		failed := time.Now()
		sendToBoth(connection.Update{Err: errDown})
		pass(time.Minute)
		wantBoth(failed, errDown)

		sendToBoth(connection.Update{Users: 1})
		wantBoth(time.Now(), nil)
		changes.want("snapshot +ann", "error: Redis is down", "")

		sendToBoth(connection.Update{Err: fault.ErrLimitExceeded})
		source.wantNoReceivers(t)
	})
}

func TestPushedUsersShareTheRoomOfAllViews(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann")
		polled, pushed := load(hub, online), load(hub, inRooms)
		hub.users.Add(MaxUsers - 2)

		connectedOf(hub).push(connection.Union, connection.Change{Joined: []string{"bob"}})
		wantError(t, errorOf(pushed), nil)
		connectedOf(hub).push(connection.Union, connection.Change{Joined: []string{"cy"}})
		wantError(t, errorOf(pushed), fault.ErrLimitExceeded)
		wantUsers(t, polled, "ann")
		if room := hub.room(); room != 1 {
			t.Errorf("the ended view has left room for %d users, want 1", room)
		}
	})
}

func TestCloseEndsThoseWhoFollowPushes(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		view, watcher := load(hub, inRooms), hub.Watch(inRooms, interval)
		hub.Close()
		<-view.Ready()
		wantError(t, errorOf(view), fault.ErrClosed)
		_, err := watcher.Count()
		wantError(t, err, fault.ErrClosed)
		connectedOf(hub).wantNoReceivers(t)
	})
}
