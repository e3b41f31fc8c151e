package flush

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// maxSpoolFiles are rewritten as one.
const maxSpoolFiles = 512

var errNoSpool = errors.New("there is no spool")

// spooler keeps the spool a copy of the marks that Redis has not taken. They
// stay in the buffer too, so that queries see them and a full disk loses nothing.
// A nil spooler does nothing.
type spooler struct {
	buffer       *buffer.Buffer
	health       *health
	bytes        atomic.Int64
	damagedFiles atomic.Int64

	mu    sync.Mutex
	spool flushapi.Spool
	// saved is the latest sealing whose undelivered marks are all on disk.
	saved uint64
	// tainted is set while the files may hold a user who has been erased.
	tainted bool
}

func (f *flusher) startSpooler(files flushapi.Spool, found spool.Found) {
	f.spooler = &spooler{buffer: f.buffer, health: f.health, spool: files}
	f.noteDamage(found)
	if len(found.Entries) > 0 {
		f.spooler.saved = f.buffer.Hold(buffer.Compact(found.Entries))
		f.log.Info("delivering marks from the spool", zap.Int("marks", f.buffer.Stats().Pending.Marks))
		f.wake <- struct{}{}
	}
	_ = f.spooler.update(func() error { return nil })
}

func (f *flusher) noteDamage(found spool.Found) {
	f.spooler.damagedFiles.Add(int64(len(found.Damaged)))
	for _, err := range found.Damaged {
		f.log.Error("a damaged spool file was set aside, and its marks are not delivered", zap.Error(err))
	}
}

// spoolWhileStuck saves marks twice per flush interval while a flush hangs or
// backs off, so that a crash then costs no more than it does otherwise.
func (f *flusher) spoolWhileStuck(ctx context.Context) {
	for f.spooler != nil && redisrun.Sleep(ctx, max(f.interval/2, 10*time.Millisecond)) {
		if since := f.flushingSince.Load(); since != nil && time.Since(*since) > f.interval/4 {
			_ = f.spooler.save() // logged by health
		}
	}
}

// save returns once every undelivered mark is on disk.
func (s *spooler) save() error {
	if s == nil {
		return errNoSpool
	}
	return s.update(func() error {
		entries := s.buffer.Seal()
		files, bytes := s.spool.Size()
		var err error
		if s.tainted || files >= maxSpoolFiles || bytes > 2*s.buffer.Stats().Pending.Bytes+(1<<20) {
			if err = s.spool.Rewrite(entries); err == nil {
				s.tainted = false
			}
		} else {
			err = s.spool.Append(slices.DeleteFunc(slices.Clone(entries), s.isSaved))
		}
		if err == nil {
			for _, entry := range entries {
				s.saved = max(s.saved, entry.Seal)
			}
		}
		return err
	})
}

func (s *spooler) isSaved(entry buffer.Entry) bool { return entry.Seal <= s.saved }

// release removes the files after a flush that left nothing behind, unless
// they hold marks that were made during it.
func (s *spooler) release() {
	if s != nil {
		_ = s.update(func() error { // logged by health
			if files, _ := s.spool.Size(); files == 0 || slices.ContainsFunc(s.buffer.Held(), s.isSaved) {
				return nil
			}
			err := s.spool.Rewrite(nil)
			s.tainted = s.tainted && err != nil
			return err
		})
	}
}

// taint notes that the buffer has been cleared of an erased user.
func (s *spooler) taint() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		files, _ := s.spool.Size()
		s.tainted = files > 0
	}
}

// purge rewrites the files if they may hold an erased user.
func (s *spooler) purge() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	tainted := s.tainted
	s.mu.Unlock()
	if !tainted {
		return nil
	}
	return s.save()
}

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
