package aggregator

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// Connect says that a user is connected until disconnect is called, and so is in the window [Connected]:
//
//	defer room.Connect(userID)()
//
// Each call counts, so two tabs are two connections. The user leaves 5 seconds after their last one has
// ended, so that reloading a page shows nothing. They are marked now, and in each minute while one is open.
//
// Neither function waits for Redis, and calling disconnect again does nothing. An erase of the user or a drop
// of the event ends the connection. So does [Aggregator.Close], and the death of the process within 20 seconds.
//
// A pattern, a bad ID, a placeholder such as "undefined", a closed aggregator, and a connection past two million open
// ones in this process connect nobody. Each is counted in [Stats].Refused, and the first of each kind is logged.
// If only the mark is refused, as at [WithMaxEvents] or [WithMaxNames], the user is connected all the same.
func (e *Event) Connect(id int64) (disconnect func()) {
	return e.ConnectString(strconv.FormatInt(id, 10))
}

// ConnectString is [Event.Connect] for any ID, such as a UUID.
func (e *Event) ConnectString(id string) (disconnect func()) {
	pair := connection.Pair{Event: e.name, User: id}
	err := cmp.Or(e.checkUnfiltered(), checkConnection(pair))
	if err == nil {
		disconnect, err = e.agg.connections.Connect(pair)
	}
	if err != nil {
		e.agg.logOnce("a user was not connected", e.agg.counters.refuse(err, 1))
		return func() {}
	}
	return disconnect
}

// Connect is [Event.Connect] for the default event.
func (a *Aggregator) Connect(id int64) (disconnect func()) { return a.active.Connect(id) }

// ConnectString is [Event.ConnectString] for the default event.
func (a *Aggregator) ConnectString(id string) (disconnect func()) { return a.active.ConnectString(id) }

// checkConnection's errors go to the log, so they do not quote the ID.
func checkConnection(pair connection.Pair) error {
	if err := ident.CheckEvent(pair.Event); err != nil {
		return err
	}
	if ident.Check(pair.User) != nil || ident.IsPlaceholder(pair.User) {
		return fault.New(ErrBadID, "the user ID is a placeholder such as \"undefined\", or is not "+
			"1 to %d bytes of UTF-8 without control characters: connect only users who have signed in", ident.MaxIDBytes)
	}
	return nil
}

// logOnce logs the first error of each kind that has a message. It is for calls that return no error.
func (a *Aggregator) logOnce(message string, err error) {
	type kind struct {
		message string
		counter any
	}
	_, wasLogged := a.loggedOnce.LoadOrStore(kind{message, a.counters.counterFor(err)}, true)
	if !wasLogged {
		a.log.Warn(message+"; further ones are only counted", zap.Error(err))
	}
}

// openConnections does no I/O and starts no goroutine.
func (a *Aggregator) openConnections(settings config.Config) {
	a.holders = connection.NewHolders(a.store, settings.Connections)
	a.connections = connection.NewProcess(a.holders, connection.ProcessConfig{
		Clock:      settings.Clock,
		Mark:       a.markConnected,
		HeardUntil: func() time.Time { return a.flusher.HeardUntil() },
		HearErases: func(ctx context.Context) error { return a.flusher.Sync(ctx) },
	})
	a.connected = connection.NewCopy(connection.CopyConfig{
		Store:  a.store,
		Own:    a.connections,
		OnRead: a.holders.NoteReader,
		Lease:  settings.Connections.Lease,
	})
	a.connectionEraser = connection.NewEraser(a.holders)
	a.sessions = connection.NewSessions(a.holders, a.connectionEraser, a.markStaying)
}

func (a *Aggregator) markConnected(event string, minute int64, begun time.Time, users []string) {
	batch := []Marks{{Event: event, At: time.Unix(minute, 0), IDs: users}}
	var one [1]buffer.Marks
	checked, err := a.checkBatch(one[:0], batch)
	if err == nil {
		checked[0].Begun = begun
	}
	err = a.takeBatch(checked, batch, err)
	if err != nil && !errors.Is(err, ErrTooOld) {
		a.logOnce("a connected user was not marked", err)
	}
}
