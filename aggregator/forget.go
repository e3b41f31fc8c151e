package aggregator

import (
	"context"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// Forget erases a user from every event and bucket, from the dictionary, from
// the bridge's keys, and from this process's buffer, spool and live views. Other processes
// drop the user's earlier marks instead of delivering them. Where Redis has
// replicas, Forget waits for one, or logs once that it is not allowed to.
//
// A mark made within one flush interval after the erase may be dropped too;
// later ones count. After an error the erase may be incomplete: call it again.
func (a *Aggregator) Forget(ctx context.Context, id string) error {
	return a.forget(ctx, "", id)
}

// ForgetMany is [Aggregator.Forget] for any number of users, and takes little longer
// for thousands than for a few. If an ID is not valid it erases nobody.
func (a *Aggregator) ForgetMany(ctx context.Context, ids []string) error {
	return a.forget(ctx, "", ids...)
}

// Forget erases users from this event alone, and is otherwise [Aggregator.ForgetMany]. Their
// names stay in the dictionary until [Aggregator.Reclaim] finds them unused. It refuses a pattern.
func (e *Event) Forget(ctx context.Context, ids ...string) error {
	if err := ident.CheckEvent(e.name); err != nil {
		return err
	}
	return e.agg.forget(ctx, e.name, ids...)
}

func (a *Aggregator) forget(ctx context.Context, event string, ids ...string) error {
	if err := checkIDs(ids); err != nil {
		return err
	}
	return a.remove(ctx, func() error { return a.keeper.Erase(ctx, event, a.bridge, ids...) })
}

// DropEvent removes a named event with all its history, and frees its place among
// [WithMaxEvents]. Other processes drop its earlier marks instead of delivering them.
// An event that does not exist is no error, and the default event is refused.
//
// Marks made during the drop, or within one flush interval after it, may be dropped too;
// later ones start the event anew. After an error call it again: until some process has
// finished the drop, the event's new marks wait.
func (a *Aggregator) DropEvent(ctx context.Context, name string) error {
	if err := ident.CheckEvent(name); err != nil {
		return err
	} else if name == DefaultEvent {
		return fault.New(ErrBadRequest, "the default event %q cannot be dropped: erase its users, or use another --prefix", name)
	}
	return a.remove(ctx, func() error { return a.keeper.Drop(ctx, name) })
}

// remove runs an erase or a drop, and then clears this process of what it has removed.
func (a *Aggregator) remove(ctx context.Context, run func() error) error {
	if a.closed.Load() {
		return ErrClosed
	}
	if err := run(); err != nil {
		return err
	}
	err := a.flusher.Sync(ctx)
	a.hub.RefreshViews(ctx)
	return err
}
