package flush

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
)

// maxSpoolFiles is the number of files at which the spool is rewritten as one.
const maxSpoolFiles = 512

var errNoSpool = errors.New("there is no spool")

// Spool keeps marks on disk. Package spool describes each method.
type Spool interface {
	Append(entries []buffer.Entry) error
	Rewrite(entries []buffer.Entry) error
	Size() (files int, bytes int64)
	Close() error
}

// spooler keeps the spool a copy of the marks that Redis has not taken. They
// stay in the buffer too, so that queries see them and a full disk loses nothing.
// A nil spooler does nothing.
type spooler struct {
	buffer       *buffer.Buffer
	health       *health
	bytes        atomic.Int64
	damagedFiles atomic.Int64

	mu    sync.Mutex
	spool Spool
	// saved is the latest sealing whose undelivered marks are all on disk.
	saved uint64
	// mayHoldErased is set while the files may hold a user who has been erased.
	mayHoldErased bool
}

// startSpooler puts the marks of an earlier run into the buffer, and asks for a flush.
func (f *Flusher) startSpooler(files Spool, found spool.Found) {
	f.spooler = &spooler{buffer: f.buffer, health: f.health, spool: files}
	f.noteDamage(found)
	if len(found.Entries) > 0 {
		f.spooler.saved = f.buffer.Hold(buffer.Compact(found.Entries))
		f.log.Info("delivering marks from the spool", zap.Int("marks", f.buffer.Stats().Pending.Marks))
		f.wake <- struct{}{}
	}
	_ = f.spooler.update(func() error { return nil }) // to learn its size
}

func (f *Flusher) noteDamage(found spool.Found) {
	f.spooler.damagedFiles.Add(int64(len(found.Damaged)))
	for _, err := range found.Damaged {
		f.log.Error("a damaged spool file was set aside, and its marks are not delivered", zap.Error(err))
	}
}

// save returns once every undelivered mark is on disk.
func (s *spooler) save() error {
	if s == nil {
		return errNoSpool
	}
	return s.update(func() error {
		entries := s.buffer.Seal()
		if err := s.write(entries); err != nil {
			return err
		}
		for _, entry := range entries {
			s.saved = max(s.saved, entry.Seal)
		}
		return nil
	})
}

// write appends the entries that are new, or replaces the files if they hold much, or anything, that must go.
func (s *spooler) write(entries []buffer.Entry) error {
	files, bytes := s.spool.Size()
	isBloated := files >= maxSpoolFiles || bytes > 2*s.buffer.Stats().Pending.Bytes+(1<<20)
	if s.mayHoldErased || isBloated {
		return s.rewrite(entries)
	}
	return s.spool.Append(slices.DeleteFunc(slices.Clone(entries), s.isSaved))
}

func (s *spooler) rewrite(entries []buffer.Entry) error {
	if err := s.spool.Rewrite(entries); err != nil {
		return err
	}
	s.mayHoldErased = false
	return nil
}

func (s *spooler) isSaved(entry buffer.Entry) bool { return entry.Seal <= s.saved }

// release removes the files after a flush that left nothing behind, unless
// they hold marks that were made during it.
func (s *spooler) release() {
	if s == nil {
		return
	}
	_ = s.update(func() error { // logged by health
		files, _ := s.spool.Size()
		if files == 0 || slices.ContainsFunc(s.buffer.Held(), s.isSaved) {
			return nil
		}
		return s.rewrite(nil)
	})
}

// noteErase records that the buffer has been cleared of an erased user, whom the files may still hold.
func (s *spooler) noteErase() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	files, _ := s.spool.Size()
	s.mayHoldErased = files > 0
}

// dropErased rewrites the files from the buffer if they may hold an erased user.
func (s *spooler) dropErased() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	mayHoldErased := s.mayHoldErased
	s.mu.Unlock()
	if !mayHoldErased {
		return nil
	}
	return s.save()
}

// update makes a change under the mutex, and then notes the size of the spool and any trouble.
func (s *spooler) update(change func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := change()
	_, bytes := s.spool.Size()
	s.bytes.Store(bytes)
	s.health.report(spooling, err)
	return err
}

func (s *spooler) close() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spool.Close()
}
