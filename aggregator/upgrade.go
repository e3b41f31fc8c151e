package aggregator

import "context"

// Upgrade moves a namespace of storage format 1 to format 2, in which queries
// and small events are far cheaper. Marks and queries go on meanwhile, in every
// process. It is safe to repeat, and cannot be undone.
//
// Processes of the first release cannot use format 2. Unless force is set,
// Upgrade fails with ErrUpgradeRefused if one has written within the last minute.
func (a *Aggregator) Upgrade(ctx context.Context, force bool) error {
	if a.closed.Load() {
		return ErrClosed
	}
	if err := a.keeper.Upgrade(ctx, force); err != nil {
		return err
	}
	return a.flusher.Sync(ctx)
}
