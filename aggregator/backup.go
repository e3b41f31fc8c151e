package aggregator

import (
	"context"
	"io"
	"time"

	"github.com/rollcall/rollcall/internal/store/backup"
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
	source := backup.WriteConfig{Store: a.store, Compactor: a.compactor, Admin: a.admin}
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
	Began time.Time `json:"began"`
	// Marks are in the namespace now, and may have been before.
	Marks int64 `json:"marks"`
	// TooOld were left out because the namespace no longer keeps their minute, hour or day.
	TooOld int64 `json:"too_old"`
	// TooOldDays is those among TooOld that were in days.
	TooOldDays int64 `json:"too_old_days"`
	// Erased were left out because their user has been erased, or their event
	// dropped, since the backup began.
	Erased int64 `json:"erased"`
	// ErasesUnknown is set unless the backup is known to be of this namespace, and that
	// has lost nothing since. Erases and drops that only the source knew of, made after
	// Began, have then been undone: make them again.
	ErasesUnknown bool `json:"erases_unknown"`
}

// Restore merges a backup into the namespace, which may be in use. It removes
// nobody, and brings back no user who was erased here, and no event that was dropped
// here, since the backup began. A namespace without marks takes on the backup's zone
// and retention, apart from what [WithZone] and [WithKeep] have set. After a loss of
// data, only the time since the backup goes on warning "data_lost".
//
// It checks the whole backup before it writes. One that is damaged, truncated or
// of a newer format fails with ErrBadRequest, and one with too many events or names with
// ErrLimitExceeded. One of another zone fails with ErrConflict, and so does one with days
// that a shorter retention here would leave out. Unless r can seek and is an
// io.ReaderAt, as a file is, a large backup is held in a temporary file meanwhile.
//
// After an error a part may have been restored: call it again.
// See [ReportProgress] for following a long restore.
func (a *Aggregator) Restore(ctx context.Context, r io.Reader) (Restored, error) {
	return a.restore(ctx, r, false)
}

// RestorePartial is [Aggregator.Restore], but leaves out the days that the
// namespace's retention is too short for, where Restore would refuse the backup.
func (a *Aggregator) RestorePartial(ctx context.Context, r io.Reader) (Restored, error) {
	return a.restore(ctx, r, true)
}

func (a *Aggregator) restore(ctx context.Context, r io.Reader, partial bool) (Restored, error) {
	if a.closed.Load() {
		return Restored{}, ErrClosed
	}
	// A loss that the flusher noticed only afterwards would pass for a new one. Any trouble shows in the restore too.
	_ = a.flusher.Sync(ctx)
	restored, err := backup.Restore(ctx, r, backup.RestoreConfig{
		Store:     a.store,
		Compactor: a.compactor,
		Admin:     a.admin,
		Limits:    a.limits.Now(ctx, a.store),
		Partial:   partial,
		Resumes:   a.resumes,
	})
	a.engine.DiscardLook()
	if err == nil {
		a.hub.RefreshViews(ctx)
	}
	return Restored(restored), err
}
