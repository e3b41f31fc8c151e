package aggregator

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// Forget erases a user from every event and bucket, from the dictionary, from
// the bridge's keys, and from this process's buffer, spool and live views. Other processes
// drop the user's earlier marks instead of delivering them. Where Redis has
// replicas, Forget waits for one, or logs once that it is not allowed to.
// It also ends the user's connections, in every process and session.
//
// A mark made within one flush interval after the erase may be dropped too; later ones
// count. After an error the erase may be incomplete: call it again.
func (a *Aggregator) Forget(ctx context.Context, id string) error {
	return a.forget(ctx, "", id)
}

// ForgetMany is [Aggregator.Forget] for any number of users, and takes little longer
// for thousands than for a few. It erases nobody if an ID is not valid, or with
// ErrLimitExceeded if Redis's memory limit has no room for the record of so many erases.
func (a *Aggregator) ForgetMany(ctx context.Context, ids []string) error {
	return a.forget(ctx, "", ids...)
}

// Erase is [Aggregator.ForgetMany], or [Event.Forget] unless event is "". It also returns how many
// of the users had marks or connections there, now or when they were erased before, so 0 may mean that the
// IDs are spelt wrongly.
func (a *Aggregator) Erase(ctx context.Context, event string, ids []string) (known int, err error) {
	if event != "" {
		if err := ident.CheckEvent(event); err != nil {
			return 0, err
		}
	}
	users := map[string]bool{}
	err = a.erase(ctx, event, ids, users, func() error {
		// A user whose only marks are still pending here is known too.
		var pending ident.Users
		for _, entry := range a.buffer.Seal() {
			if event == "" || entry.Event == event {
				pending.Or(entry.Users)
			}
		}
		for _, id := range ids {
			if pending.Has(id) {
				users[id] = true
			}
		}
		return a.admin.EraseAndTell(ctx, event, a.bridge, ids, users)
	})
	if err != nil {
		return 0, err
	}
	a.admin.NoteNeverMarked(ctx, event, ids, users)
	return len(users), nil
}

// Forget erases users from this event alone, and is otherwise [Aggregator.ForgetMany]. Their
// names stay in the dictionary until [Aggregator.Reclaim] finds them unused. It refuses a pattern.
func (e *Event) Forget(ctx context.Context, ids ...string) error {
	if err := cmp.Or(e.checkUnfiltered(), ident.CheckEvent(e.name)); err != nil {
		return err
	}
	return e.agg.forget(ctx, e.name, ids...)
}

func (a *Aggregator) forget(ctx context.Context, event string, ids ...string) error {
	return a.erase(ctx, event, ids, nil, func() error { return a.admin.Erase(ctx, event, a.bridge, ids...) })
}

// erase checks the IDs, has fromHistory erase them from one event, or from all if event is "", and then ends
// their connections. It adds those who had any to known, unless that is nil.
func (a *Aggregator) erase(
	ctx context.Context, event string, ids []string, known map[string]bool, fromHistory func() error,
) error {
	if err := checkIDs(ids); err != nil {
		return err
	}
	fields := []zap.Field{zap.Int("users", len(ids))}
	if event != "" {
		fields = append(fields, zap.String("event", event))
	}
	run := func() error {
		if err := fromHistory(); err != nil {
			return err
		}
		return a.connectionEraser.Erase(ctx, event, ids, known)
	}
	return a.remove(ctx, run, "erased users", fields...)
}

// DropEvent removes a named event with all its history and connections, and frees its place
// among [WithMaxEvents]. Other processes drop its earlier marks instead of delivering them.
// An event that does not exist is no error, and the default event is refused.
//
// Marks made during the drop, or within one flush interval after it, may be dropped too;
// later ones start the event anew. After an error call it again: until some process has
// finished the drop, the event's new marks wait.
func (a *Aggregator) DropEvent(ctx context.Context, name string) error {
	if err := ident.CheckEvent(name); err != nil {
		return err
	}
	if name == DefaultEvent {
		return fault.New(ErrBadRequest,
			"the default event %q cannot be dropped: erase its users, or use another --prefix", name)
	}
	drop := func() error {
		if err := a.admin.Drop(ctx, name); err != nil {
			return err
		}
		return a.connectionEraser.Drop(ctx, name)
	}
	return a.remove(ctx, drop, "dropped an event", zap.String("event", name))
}

// remove runs an erase or a drop, logs it without any ID, and then clears this process of what it has removed.
func (a *Aggregator) remove(ctx context.Context, run func() error, what string, fields ...zap.Field) error {
	if a.closed.Load() {
		return ErrClosed
	}
	err := run()
	a.engine.DiscardLook() // also after a failure, which may have removed some
	if err != nil {
		a.connectionEraser.NoteErasures(store.Erasures{}) // so that it looks in the erase log for what was begun
		a.log.Warn("a removal has failed, and may be incomplete", append(fields, zap.Error(err))...)
		return err
	}
	a.log.Info(what, fields...)
	// This process catches up at once. flush/erase.go explains why no other can bring the users back meanwhile.
	err = a.flusher.Sync(ctx)
	a.connected.Refresh(ctx) // for its answers with a maximum age, even if it has no view
	a.hub.RefreshViews(ctx)
	return cmp.Or(a.arrivals.RemoveErased(ctx), err)
}

// noteErasures passes the erases and drops of any process on to the parts that keep users outside the buffer.
// The flusher calls it with its lock, possibly before New has returned, so it must do no I/O.
func (a *Aggregator) noteErasures(erasures store.Erasures) (further store.Erasures) {
	a.arrivals.NoteErasures()
	a.connections.EndErased(erasures)
	return a.connectionEraser.NoteErasures(erasures)
}
