package aggregator

import (
	"context"
	"io"
	"time"

	"github.com/rollcall/rollcall/internal/backup"
)

// Backup writes the namespace to w: its zone and retention, every minute, hour
// and day of every event, and the erase log. That includes every mark that was
// in Redis or pending in this process when it was called. Other processes may
// go on as usual. The stream has the users' IDs in clear.
//
// After an error the stream lacks its end marker, and Restore refuses it.
// See [ReportProgress] for following a long backup.
func (a *Aggregator) Backup(ctx context.Context, w io.Writer) error {
	if a.closed.Load() {
		return ErrClosed
	}
	source := backup.Source{Keeper: a.keeper, Reader: a.pages}
	// A Redis that is full takes no marks, and that is just when it has to be moved.
	if a.flusher.Flush(ctx) != nil {
		source.Pending = a.buffer.Seal()
	}
	return backup.Write(ctx, w, source)
}

// Restored says what became of a backup's marks. A mark here is one user in one
// minute, hour or day of one event, so a recent visit counts three times.
type Restored struct {
	// Began is when the backup began, by the clock of the Redis that it was taken from.
	Began time.Time
	// Marks are in the namespace now, and may have been before.
	Marks int64
	// TooOld were left out because the namespace no longer keeps their minute,
	// hour or day. TooOldDays is those among them that were in days.
	TooOld, TooOldDays int64
	// Erased were left out because their user has been erased, or their event
	// dropped, since the backup began.
	Erased int64
}

// Restore merges a backup into the namespace, which may be in use. It removes
// nobody, and brings back no user who was erased, and no event that was dropped,
// since the backup began.
//
// It checks the whole backup before it writes. One that is damaged, truncated or
// of a newer format fails with ErrBadRequest, one of another zone with ErrConflict,
// and one with too many events or names with ErrLimitExceeded. Unless r can seek and
// is an io.ReaderAt, as a file is, a large backup is held in a temporary file meanwhile.
//
// After an error a part may have been restored: call it again.
// See [ReportProgress] for following a long restore.
func (a *Aggregator) Restore(ctx context.Context, r io.Reader) (Restored, error) {
	if a.closed.Load() {
		return Restored{}, ErrClosed
	}
	restored, err := backup.Restore(ctx, r, backup.Target{Keeper: a.keeper, Limits: a.limits})
	if err == nil {
		a.hub.RefreshViews(ctx)
	}
	return Restored(restored), err
}
