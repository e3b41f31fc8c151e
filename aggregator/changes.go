package aggregator

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rollcall/rollcall/internal/live"
	"github.com/rollcall/rollcall/internal/query"
)

// Change is who has joined a live view and who has left it. No user is in both lists.
type Change struct {
	// Joined are the users who have come since the change before.
	Joined []string `json:"joined"`
	// Left are the users who have gone since the change before.
	Left []string `json:"left"`
	// Event is set in changes by event. The lists, More and Users then concern that event alone.
	Event string `json:"event,omitempty"`
	// Snapshot says that Joined is some of the users who were there at the start.
	Snapshot bool `json:"snapshot,omitempty"`
	// More says that further parts of the snapshot follow.
	More bool `json:"more,omitempty"`
	// Reset is set in the first of the changes by event: forget the users of all events.
	Reset bool `json:"reset,omitempty"`
	// Complete is set in changes by event, in the last part of the last event's snapshot.
	Complete bool `json:"complete,omitempty"`
	// Users is the number in the view after this change, or after the whole snapshot.
	// In changes of some IDs, it counts only those.
	Users int `json:"count"`
	// AsOf is when the view read Redis for this change.
	AsOf time.Time `json:"as_of"`
	Coverage
}

func changeOf(change live.Change, err error) (Change, error) {
	if err != nil {
		return Change{}, err
	}
	return Change{
		Joined:   change.Joined.Strings(),
		Left:     change.Left.Strings(),
		Event:    change.Event,
		Snapshot: change.Snapshot,
		More:     change.More,
		Reset:    change.Reset,
		Complete: change.Complete,
		Users:    change.Users,
		AsOf:     change.AsOf,
		Coverage: coverageOf(change.Coverage),
	}, nil
}

// Changes yields everybody in the view as a snapshot, in parts of up to 10,000
// users, and then a change after each poll that has found one. It ends with
// ctx, or after an error that has ended the view.
//
// It yields ErrUnavailable or ErrConflict once when Redis stops answering, and
// goes on: the next change, which may be empty, says that Redis is back.
//
// A slow consumer holds nobody up. One that falls 256 changes or a million users
// behind gets ErrBusy, and can start again. So does one past 100,000 at a time,
// or while the snapshots that others are reading take 256 MiB.
func (l *Live) Changes(ctx context.Context) iter.Seq2[Change, error] {
	return l.changes(ctx, live.StreamOptions{})
}

// ChangesOf is [Live.Changes] for only these users, such as somebody's friends.
// It takes up to 10,000 IDs, and an empty list means nobody. It yields nothing
// when others join or leave, and its cost does not depend on the size of the view.
func (l *Live) ChangesOf(ctx context.Context, ids []string) iter.Seq2[Change, error] {
	return l.changes(ctx, live.StreamOptions{Filtered: true, IDs: ids})
}

func (l *Live) changes(ctx context.Context, options live.StreamOptions) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		own, cancel := context.WithCancel(l.running)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		for change, err := range l.hub.Changes(own, l.view, options) {
			if ctx.Err() != nil || !yield(changeOf(change, err)) || errors.Is(err, ErrClosed) {
				return
			}
		}
		if l.stopped.Load() && ctx.Err() == nil {
			yield(Change{}, errStopped)
		}
	}
}

// ChangesByEvent is [Live.Changes] for each event of a pattern, such as every workspace at once.
// It keeps a view of the window for as long as the loop runs.
//
// Each change names its Event, and concerns that event alone. A snapshot of each event that has
// users comes first, and an event that gets its first user later begins with an ordinary change.
// Where there is no event to name, as when nobody is there at the start, an empty change names the pattern.
func (e *Event) ChangesByEvent(ctx context.Context, window Window) iter.Seq2[Change, error] {
	return e.follow(ctx, window, live.StreamOptions{ByEvent: true})
}

// ChangesByEventOf is [Event.ChangesByEvent] for only these users, as in [Live.ChangesOf].
func (e *Event) ChangesByEventOf(ctx context.Context, window Window, ids []string) iter.Seq2[Change, error] {
	return e.follow(ctx, window, live.StreamOptions{ByEvent: true, Filtered: true, IDs: ids})
}

func (e *Event) follow(ctx context.Context, window Window, options live.StreamOptions) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for change, err := range e.agg.hub.Follow(ctx, e.filteredTerm(window), options) {
			if !yield(changeOf(change, err)) {
				return
			}
		}
	}
}

func init() {
	live.Source = func(event, window any) (*live.Hub, query.FilteredTerm) {
		e := event.(*Event)
		return e.agg.hub, e.filteredTerm(window.(Window))
	}
}
