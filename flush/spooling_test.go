package flush

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/ident"
)

// fakeSpool keeps its files in memory.
type fakeSpool struct {
	mu    sync.Mutex
	files [][]buffer.Entry
	err   error
}

func (s *fakeSpool) Append(entries []buffer.Entry) error  { return s.write(entries, false) }
func (s *fakeSpool) Rewrite(entries []buffer.Entry) error { return s.write(entries, true) }
func (*fakeSpool) Close() error                           { return nil }

func (s *fakeSpool) write(entries []buffer.Entry, replace bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if replace {
		s.files = nil
	}
	if len(entries) > 0 {
		s.files = append(s.files, slices.Clone(entries))
	}
	return nil
}

func (s *fakeSpool) Size() (files int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.files), int64(len(s.files))
}

// want checks the users in all files, in order and with repeats.
func (s *fakeSpool) want(t *testing.T, want ...uint32) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []uint32
	for _, entry := range slices.Concat(s.files...) {
		got = append(got, entry.Users.Small.ToArray()...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the spool holds %v, want %v", got, want)
	}
}

func TestAnOutageSpoolsEachMarkOnceAndRecoveryEmptiesTheSpool(t *testing.T) {
	files := &fakeSpool{}
	runWith(t, Config{Interval: time.Second, Spool: files}, 1<<20, func(t *testing.T, r *rig) {
		r.mustMark(1)
		r.pass(2 * time.Second)
		files.want(t)

		r.store.set(func() { r.store.down = true })
		for id := uint32(2); id <= 3; id++ {
			r.mustMark(id)
			r.pass(5 * time.Second)
		}
		files.want(t, 2, 3)

		r.store.set(func() { r.store.down = false })
		r.pass(5 * time.Second)
		r.wantStored(0, 1, 2, 3)
		files.want(t)
	})
}

func TestMarksAreSpooledWhileAFlushHangs(t *testing.T) {
	files := &fakeSpool{}
	runWith(t, Config{Interval: time.Second, Spool: files}, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.hung = true })
		r.mustMark(1)
		r.pass(2 * time.Second) // no round trip has timed out yet
		files.want(t, 1)
	})
}

func TestTheSpoolOfAnEarlierRunIsDeliveredAtOnce(t *testing.T) {
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // of the fake clock
	entries := []buffer.Entry{{Event: ident.DefaultEvent, Minute: start.Unix() - 60, Users: ident.UsersOf("7")}}
	files, found := &fakeSpool{files: [][]buffer.Entry{entries}}, spool.Found{Entries: entries, Damaged: []error{errors.New("torn")}}
	runWith(t, Config{Interval: time.Hour, Spool: files, Spooled: found}, 1<<20, func(t *testing.T, r *rig) {
		r.pass(0)
		r.wantStored(-1, 7)
		files.want(t)
		if stats := r.Stats(); stats.SpoolBytes != 0 || stats.DamagedSpoolFiles != 1 {
			t.Errorf("%d bytes and %d damaged files, want 0 and 1", stats.SpoolBytes, stats.DamagedSpoolFiles)
		}
	})
}

func TestCloseSucceedsOnceTheMarksAreInTheSpool(t *testing.T) {
	files := &fakeSpool{}
	runWith(t, Config{Interval: time.Hour, Spool: files}, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.down = true })
		r.mustMark(1)
		if err := r.Close(context.Background()); err != nil {
			t.Error(err)
		}
		files.want(t, 1)
	})
}

func TestCloseOutlastsAShortOutageThoughTheDefaultSpoolHasTheMarks(t *testing.T) {
	files := &fakeSpool{}
	pool, _ := spool.OpenPool(t.TempDir(), "prefix")
	runWith(t, Config{Interval: time.Hour, Spool: files, Pool: pool}, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.down = true })
		r.mustMark(1)
		time.AfterFunc(time.Second, func() { r.store.set(func() { r.store.down = false }) })
		if err := r.Close(context.Background()); err != nil {
			t.Error(err)
		}
		r.wantStored(0, 1)
		files.want(t)
	})
}

func TestAFullDiskLosesNoMarkAndCloseReportsIt(t *testing.T) {
	full := errors.New("no space left")
	runWith(t, Config{Interval: time.Second, Spool: &fakeSpool{err: full}}, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.down = true })
		r.mustMark(1)
		r.pass(time.Minute)
		r.wantLogged("cannot be spooled", 1)
		if err := r.Close(context.Background()); !errors.Is(err, full) || !strings.Contains(err.Error(), "1 marks were neither delivered nor spooled") {
			t.Errorf("Close = %v, want the mark and the disk's error", err)
		}

		r.store.set(func() { r.store.down = false })
		if err := r.Close(context.Background()); err != nil {
			t.Error(err)
		}
		r.wantStored(0, 1)
	})
}
