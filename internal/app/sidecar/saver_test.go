package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/ident"
)

// countingSource backs up its state, a number, as it was when the backup began.
type countingSource struct {
	state, backups, refused atomic.Uint64
	failing                 atomic.Bool
	takes                   time.Duration
}

func (s *countingSource) Flush(context.Context) error { return nil }

func (s *countingSource) Stats() aggregator.Stats {
	return aggregator.Stats{Refused: aggregator.Refused{LimitExceeded: s.refused.Load()}}
}

func (s *countingSource) Backup(_ context.Context, to io.Writer) error {
	s.backups.Add(1)
	fmt.Fprint(to, s.state.Load())
	time.Sleep(s.takes)
	if s.failing.Load() {
		return errors.New("the disk is full")
	}
	return nil
}

func (s *countingSource) mark(t *testing.T, saver *saver, id string) {
	s.state.Add(1)
	if err := saver.folder.marks.Append([]buffer.Entry{{Event: "active", Users: ident.UsersOf(id)}}); err != nil {
		t.Fatal(err)
	}
}

func saverOf(t *testing.T, source *countingSource, interval time.Duration) (s *saver, expectSaved func(state string, backups uint64)) {
	dir := t.TempDir()
	marks, _, err := spool.OpenLog(dir)
	if err != nil {
		t.Fatal(err)
	}
	s = startSaver(source, &dataFolder{path: filepath.Join(dir, "file"), marks: marks}, interval, zap.NewNop())
	t.Cleanup(func() { _ = s.close(context.Background()) })
	return s, func(state string, backups uint64) {
		t.Helper()
		synctest.Wait()
		if saved, _ := os.ReadFile(s.folder.path); string(saved) != state || source.backups.Load() != backups {
			t.Errorf("the file holds %q after %d backups, want %q after %d", saved, source.backups.Load(), state, backups)
		}
	}
}

func TestSavesAtIntervalsOnlyAfterAChangeAndSoonAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &countingSource{}
		s, expectSaved := saverOf(t, source, time.Hour)
		source.mark(t, s, "1")
		time.Sleep(time.Hour - time.Second)
		expectSaved("", 0)
		time.Sleep(2 * time.Second)
		expectSaved("1", 1)
		time.Sleep(5 * time.Hour)
		expectSaved("1", 1)

		source.failing.Store(true)
		source.mark(t, s, "2")
		time.Sleep(saveCheckInterval)
		expectSaved("1", 2)
		source.failing.Store(false)
		time.Sleep(saveCheckInterval)
		expectSaved("2", 3)
	})
}

func TestAFirstRefusalIsSavedSoonAndFurtherOnesAtIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &countingSource{}
		_, expectSaved := saverOf(t, source, time.Hour)
		source.refused.Add(1)
		time.Sleep(saveCheckInterval)
		expectSaved("0", 1)
		source.refused.Add(1)
		time.Sleep(refusalSaveInterval - time.Second)
		expectSaved("0", 1)
		time.Sleep(5 * time.Hour)
		expectSaved("0", 2)
	})
}

func TestALargeLogIsSavedBeforeItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &countingSource{}
		s, expectSaved := saverOf(t, source, time.Hour)
		source.mark(t, s, strings.Repeat("x", MaxLogBytes))
		time.Sleep(saveCheckInterval)
		expectSaved("1", 1)
	})
}

func TestAMarkDuringASaveIsInTheNextWhichWaitsLongerForALargeStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &countingSource{takes: 5 * time.Second}
		s, expectSaved := saverOf(t, source, 10*time.Second)
		source.mark(t, s, "1")
		time.Sleep(12 * time.Second)
		source.mark(t, s, "2")
		time.Sleep(22 * time.Second) // the save ended at 15 s, and rests for 20
		expectSaved("1", 1)
		time.Sleep(7 * time.Second)
		expectSaved("2", 2)
	})
}

func TestAnOperationWaitsForASaveThatBeganAfterItAndSharesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &countingSource{takes: time.Second}
		s, expectSaved := saverOf(t, source, time.Hour)
		var erases sync.WaitGroup
		for range 6 {
			erases.Go(func() {
				state := source.state.Add(1)
				err := s.afterChange(t.Context(), "the erase", nil)
				if saved, _ := os.ReadFile(s.folder.path); err != nil || string(saved) < fmt.Sprint(state) {
					t.Errorf("erase %d returned %v with %q saved", state, err, saved)
				}
			})
			synctest.Wait()
		}
		erases.Wait()
		expectSaved("6", 2)

		source.failing.Store(true)
		if err := s.afterChange(t.Context(), "the erase", nil); err == nil || !strings.Contains(err.Error(), "a restart would undo it") {
			t.Errorf("an erase that cannot be saved = %v", err)
		}
	})
}
