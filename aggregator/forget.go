package aggregator

import (
	"context"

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
	if err := ident.Check(id); err != nil {
		return err
	}
	if a.closed.Load() {
		return ErrClosed
	}
	if err := a.keeper.Erase(ctx, id, a.bridge); err != nil {
		return err
	}
	err := a.flusher.Sync(ctx)
	a.hub.RefreshViews(ctx)
	return err
}
