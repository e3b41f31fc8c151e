package live

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/query"
)

// Connected is the part of the process's copy of who is connected that a hub needs. It pushes
// changes to the views and watchers that they concern, with grace periods and erases taken care of.
type Connected interface {
	Follow(selector string, detail connection.Detail, receiver connection.Receiver) (stop func())
	// AsOf is when all the receivers were last up to date.
	AsOf() time.Time
	Refresh(ctx context.Context)
}

// startFollowing has changes pushed to a subscription's receiver until it is cancelled. The caller has the lock.
func (h *Hub) startFollowing(s *subscription, detail connection.Detail, receiver connection.Receiver) {
	// A receiver may end during a push, from where it must not call the copy. So a goroutine does.
	following, cancel := context.WithCancel(context.Background())
	s.stopFollowing = cancel
	h.followers.add(s)
	context.AfterFunc(following, h.config.Connected.Follow(s.question.Event, detail, receiver))
}

// connectedAt returns the coverage of an answer about who is connected.
func connectedAt(asOf time.Time) query.Coverage { return query.Coverage{From: asOf, To: asOf} }

// connectedView is a View as the receiver of pushes.
type connectedView struct{ view *View }

// Connected adds a user whom this process has just connected.
func (c connectedView) Connected(_, id string) {
	if v := c.view; !v.byEvent && !v.hasEnded() {
		v.all.connect(id)
	}
}

// Receive applies a push, and tells the streams what has changed.
func (c connectedView) Receive(update connection.Update) {
	v := c.view
	var status *viewStatus
	if !update.IsPartial {
		status = &viewStatus{asOf: update.AsOf, coverage: connectedAt(update.AsOf)}
	}
	if update.Err != nil {
		v.fail(update.Err)
	} else if err := v.push(update.Changes, status); err != nil {
		v.end(err)
	}
	if !update.IsPartial {
		v.subscription.markReady()
		v.wakeFiltered()
	}
}

// push adds and removes users at once, and fails if the process has no room for them.
// The status is nil for a part of the first load, before which no stream has begun.
func (v *View) push(pushed []connection.Change, status *viewStatus) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.hasEnded() {
		return nil
	}
	grown := 0
	for _, change := range pushed {
		grown += len(change.Joined) - len(change.Left)
	}
	if room := v.hub.room(); grown > max(room, 0) {
		return query.NoRoom(v.term().Event, v.announced+grown, v.announced+room)
	}

	var changes []eventChange
	for _, change := range pushed {
		users := v.usersOf(change.Event)
		changes = v.record(changes, users, users.push(change.Joined, change.Left))
	}
	if status != nil {
		v.publish(changes, status)
	}
	return nil
}

// connectedWatcher is a Watcher as the receiver of pushes.
type connectedWatcher struct{ watcher *Watcher }

// Connected does nothing, since the next push has the count.
func (connectedWatcher) Connected(_, _ string) {}

// Receive takes the count of a push.
func (c connectedWatcher) Receive(update connection.Update) {
	w := c.watcher
	w.set(query.Count{Users: update.Users, AsOf: update.AsOf, Coverage: connectedAt(update.AsOf)}, update.Err)
	if isFinal(update.Err) {
		w.end(update.Err)
	}
	w.subscription.markReady()
}
