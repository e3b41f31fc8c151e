package aggregator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/ident"
)

// SessionUpdate is one call of a session. The zero value only renews it.
type SessionUpdate struct {
	// TTL is how long the session lasts without another call: 5 seconds to 24 hours. Zero is a minute.
	TTL time.Duration
	// Join and Leave may not have the same user in the same event.
	Join, Leave []SessionUsers
	// Exact says that placeholders in Join are users; see [Marks].
	Exact bool
}

// SessionUsers is some users in one event.
type SessionUsers struct {
	// Event is the name of an event. "" is the default event.
	Event string
	IDs   []string
}

// Session is what Redis knows of a session after a call.
type Session struct {
	// New says that the session did not exist, or that its TTL had run out. It then has only the users
	// of this call, and any that a failed call has left in it.
	New bool `json:"new"`
	// Seq counts the session's calls that Redis has. If it is lower than the caller's own count, Redis has lost some.
	Seq int64 `json:"seq"`
}

// UpdateSession starts or renews a session, has users join and leave it, and marks all its users.
//
// A session keeps users connected on behalf of something that is not this process, such as a gateway.
// It lives in Redis, so any process can serve any call, and a call waits for Redis. Its name is any text
// that could be a user ID. For this process's own sockets, use [Event.Connect].
//
// After ErrUnavailable some or all of the update may have been made; sending it again is harmless.
// A bad update, or one past a limit, changes nothing. UpdateSession does not retain its arguments.
func (a *Aggregator) UpdateSession(ctx context.Context, name string, update SessionUpdate) (Session, error) {
	if a.closed.Load() {
		return Session{}, ErrClosed
	}
	joins := make([]Marks, len(update.Join))
	for i, users := range update.Join {
		joins[i] = Marks{Event: users.Event, IDs: users.IDs, Exact: update.Exact}
	}
	marks, err := a.checkBatch(nil, joins)
	if err == nil {
		err = a.buffer.CheckRoom(marks)
	}
	if err != nil {
		return Session{}, a.takeBatch(marks, joins, err)
	}
	var joining, leaving []connection.Pair
	for _, users := range marks {
		joining = appendPairs(joining, users.Event, users.IDs)
	}
	for _, users := range update.Leave {
		event := cmp.Or(users.Event, DefaultEvent)
		if err := cmp.Or(ident.CheckEvent(event), checkIDs(users.IDs)); err != nil {
			return Session{}, err
		}
		leaving = appendPairs(leaving, event, users.IDs)
	}

	applied, err := a.sessions.Update(ctx, name, update.TTL, joining, leaving)
	if errors.Is(err, ErrBadRequest) || errors.Is(err, ErrLimitExceeded) {
		return Session{}, err
	}
	// After any other failure some of the users may have joined, so they are marked too.
	// If the buffer has filled meanwhile, the marks are counted as refused.
	_ = a.takeBatch(marks, joins, nil)
	if err != nil {
		return Session{}, err
	}
	return Session{New: applied.New, Seq: applied.Seq}, nil
}

func appendPairs(pairs []connection.Pair, event string, ids []string) []connection.Pair {
	for _, id := range ids {
		pairs = append(pairs, connection.Pair{Event: event, User: id})
	}
	return pairs
}

// markStaying marks users who are in a session already. An event that has no room does not keep out the others.
func (a *Aggregator) markStaying(users map[string][]string) error {
	batch := make([]Marks, 0, len(users))
	for event, ids := range users {
		batch = append(batch, Marks{Event: event, IDs: ids, Exact: true})
	}
	return a.MarkPartial(nil, batch...)
}

// EndSession has all of a session's users leave at once, unless another session or process has them.
// A session that does not exist is no error. After an error call it again, or let the TTL run out.
func (a *Aggregator) EndSession(ctx context.Context, name string) error {
	if a.closed.Load() {
		return ErrClosed
	}
	return a.sessions.End(ctx, name)
}
