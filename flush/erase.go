package flush

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/store"
)

// How an erase stops a buffered mark from coming back
//
// Any process may erase a user while this one holds an earlier mark of theirs.
// Redis then refuses this process's writes until it has caught up:
//
//  1. Before an erase clears any bit, one script adds the user to the erase log of their lane,
//     with the time, and advances the lane's erase version (store/admin/erase.go).
//  2. Each script that writes marks carries the erase version that the writer has last seen
//     (store/write/guard.go). If the lane has another, the script writes nothing and the write
//     fails as redisrun.Stale. So a mark lands either before the erase, which clears it, or
//     after this process has read the erase log.
//  3. After such a failure writeWhenCurrentLocked calls syncLocked, in which the writer reads
//     the log and takes on the new version. syncLocked hands the log's entries to dropErasedLocked.
//  4. dropErasedLocked drops the user's marks that were begun before the erase,
//     wherever this process keeps any. Only then is the write tried again, with what the
//     buffer holds by then.
//
// A mark reads no clock, so it has the time at which its entry was begun, and a repeat has that of the first
// mark since the filter was reset. One made within a flush interval after the erase may therefore go too.
// An outage does not lengthen that time: stuck.go seals the entries and resets the filter, and merging keeps each
// user's time. A very slow flush does, and so does one Cluster shard that hangs.
//
// An erase ends by changing the erase notice in the meta. watch.go polls that, and so usually takes
// steps 3 and 4 before a write is refused. That only makes it prompt: step 2 is what makes it safe.
//
// The writer's Sync and Write are called only with the flusher's lock. So no write can
// come between step 3, which lets writes through again, and step 4.
//
// Marks that reach the buffer from disk are covered too. For this process's own spool, the
// writer's first Sync reports every erase since the oldest mark in it. For the spool of an
// ended process, takeOverLocked reads the log itself.

// dropErasedLocked takes erased users and dropped events out of every copy of the marks in this process.
func (f *Flusher) dropErasedLocked(erasures store.Erasures) {
	// This comes first, so that what makes marks by itself has stopped before its marks are looked through.
	var further store.Erasures
	if f.onErasures != nil && erasures.Any() {
		further = f.onErasures(erasures)
	}
	scrub := func(entries []buffer.Entry) []buffer.Entry { return further.Scrub(erasures.Scrub(entries)) }

	// Sealing ends the entries that are still growing, so that a later mark is in an entry begun after
	// the erase. Resetting the filter keeps such a mark from being skipped as a repeat.
	f.buffer.SealAndReset()
	if !erasures.Any() {
		return
	}

	// The marks that wait to be written.
	f.replacing.Lock()
	sealed := f.buffer.Held()
	f.buffer.Replace(sealed, scrub(sealed))
	f.replacing.Unlock()
	f.buffer.Retire(erasures.Dropped())

	// The marks that were written lately, and would be written again after a loss.
	f.recent.Scrub(scrub)

	// The copy on disk. A failure is logged by health, and the next save tries again.
	f.spooler.noteErase()
	_ = f.spooler.dropErased()

	// The users that the next read of the bridge's keys may find.
	if f.bridge != nil {
		f.bridge.NoteErasures(erasures)
	}
}

// Sync has the flusher learn at once what has happened in Redis, and returns when
// neither the buffer nor the spool holds a user who has been erased.
func (f *Flusher) Sync(ctx context.Context) error {
	return f.withLockForCaller(ctx, func(ctx context.Context) error {
		if err := f.syncLocked(ctx, true); err != nil {
			return err
		}
		return f.spooler.dropErased()
	})
}

// EraseNotice identifies the erases that the buffer has been cleared of. A query that
// finds another notice in Redis takes erased users out of its copy of the buffer itself.
func (f *Flusher) EraseNotice() string { return *f.eraseNotice.Load() }

// HeardUntil returns a time, by the machine's clock, up to which every erase has been passed to OnErasures.
// That holds for the lanes of the users whom the process had marked by then. It is a few seconds ago while all is well.
func (f *Flusher) HeardUntil() time.Time { return *f.heardUntil.Load() }
