package aggregator

import (
	"context"

	"github.com/rollcall/rollcall/internal/progress"
)

// ReportProgress returns a context in which erasing, dropping, reclaiming, changing
// retention, backup and restore tell report how far they have come. The units are
// each operation's own, and total is 0 while it is unknown. Calls come one at a
// time, from any goroutine, and hold the operation up until they return.
func ReportProgress(ctx context.Context, report func(done, total int64)) context.Context {
	return progress.With(ctx, report)
}
