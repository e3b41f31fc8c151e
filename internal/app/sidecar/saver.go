package sidecar

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// DefaultSaveInterval is how often the backup is brought up to date.
	// It can be long, since the log has every mark in between.
	DefaultSaveInterval = 24 * time.Hour
	// MaxLogBytes is the size of the log at which a save is due early.
	// It bounds the time that a start after a crash takes.
	MaxLogBytes = 32 << 20
	// saveCheckInterval is how soon a save that is due, or has failed, is tried.
	saveCheckInterval = 10 * time.Second
	// refusalSaveInterval is how often refusals that go on ask for a save. The log does not have them.
	refusalSaveInterval = 10 * time.Minute
	// restFactor keeps the regular saves of a large store to a fifth of the time.
	restFactor = 4
)

// savedAggregator is what a saver needs of an aggregator.
type savedAggregator interface {
	Flush(context.Context) error
	Backup(context.Context, io.Writer) error
	Stats() aggregator.Stats
}

// saver replaces the backup of a data folder, and so empties its log.
type saver struct {
	source savedAggregator
	folder *dataFolder
	log    *zap.Logger

	stop context.CancelFunc
	loop sync.WaitGroup

	operations atomic.Uint64 // that have ended, well or not

	saving          *semaphore.Weighted // guards the fields below; first come, first served
	savedOperations uint64              // how many the file holds at least
	savedAt         time.Time
	savedRefusals   uint64 // likewise
	refusalsSavedAt time.Time
}

func startSaver(source savedAggregator, folder *dataFolder, interval time.Duration, log *zap.Logger) *saver {
	ctx, stop := context.WithCancel(context.Background())
	s := &saver{source: source, folder: folder, log: log, stop: stop, saving: semaphore.NewWeighted(1), savedAt: time.Now()}
	s.loop.Go(func() { s.run(ctx, interval) })
	return s
}

// run saves whenever that is due, until ctx ends.
func (s *saver) run(ctx context.Context, interval time.Duration) {
	shortestPause := min(interval, saveCheckInterval)
	failing := false
	for pause := shortestPause; redisrun.Sleep(ctx, pause); {
		began := time.Now()
		err := s.saveIf(ctx, func() bool { return s.isDue(interval) })
		pause = max(shortestPause, restFactor*time.Since(began))
		switch {
		case err != nil && ctx.Err() == nil:
			s.log.Error("the save has failed, and will be tried again", zap.Error(err))
		case err == nil && failing:
			s.log.Info("saving works again")
		}
		failing = err != nil
	}
}

func (s *saver) isDue(interval time.Duration) bool {
	if s.savedRefusals < s.refusals() && time.Since(s.refusalsSavedAt) >= min(interval, refusalSaveInterval) {
		return true
	}
	logged := s.folder.marks.Size()
	isStale := logged > 0 && time.Since(s.savedAt) >= interval
	return s.savedOperations < s.operations.Load() || logged > MaxLogBytes || isStale
}

// refusals counts the refused marks that answers warn of.
func (s *saver) refusals() uint64 {
	refused := s.source.Stats().Refused
	return refused.LimitExceeded + refused.BufferFull
}

// afterChange returns once an operation that has succeeded is on disk, and no mark from before
// it is left in the log. Those that wait together share a save.
func (s *saver) afterChange(ctx context.Context, what string, changeErr error) error {
	number := s.operations.Add(1)
	if changeErr != nil {
		return changeErr
	}
	if err := s.saveIf(ctx, func() bool { return s.savedOperations < number }); err != nil {
		return fmt.Errorf("%s is done in memory, but a restart would undo it, so repeat it: %w", what, err)
	}
	return nil
}

// close saves even if nothing has changed, which takes what has expired off the disk.
func (s *saver) close(ctx context.Context) error {
	s.stop()
	s.loop.Wait()
	return s.saveIf(ctx, func() bool { return true })
}

func (s *saver) saveIf(ctx context.Context, needed func() bool) error {
	if err := s.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.saving.Release(1)
	if !needed() {
		return nil
	}
	began := time.Now()
	// The counts are read first, since the backup may miss whatever comes later.
	operations := s.operations.Load()
	refusals := s.refusals()
	// This waits for a flush that began before those operations, so that its marks are in the part of the log
	// that goes. Its error does not matter: a backup holds the marks that cannot be delivered too.
	_ = s.source.Flush(ctx)
	if err := s.folder.save(ctx, s.source); err != nil {
		// The error is not wrapped, since no cause is the caller's fault.
		return fmt.Errorf("--data cannot be saved to %q: %s", s.folder.path, err.Error())
	}
	s.savedOperations = operations
	s.savedAt = began
	if refusals > s.savedRefusals {
		s.savedRefusals = refusals
		s.refusalsSavedAt = began
	}
	s.log.Debug("saved the data", zap.Duration("took", time.Since(began)))
	return nil
}
