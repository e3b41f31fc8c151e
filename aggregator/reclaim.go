package aggregator

import "context"

// Reclaim removes from the dictionary the names that are in no stored bucket, which frees
// their places among [WithMaxNames], and returns how many. It reads all the history of
// names at least twice, and changes no answer: a user who becomes active meanwhile stays the same
// user. It is safe to repeat. Processes run it by themselves each week, and when the dictionary is nearly full.
func (a *Aggregator) Reclaim(ctx context.Context) (removed int, err error) {
	if a.closed.Load() {
		return 0, ErrClosed
	}
	return a.admin.Reclaim(ctx)
}
