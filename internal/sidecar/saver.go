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
	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// DefaultSaveInterval is about how much of --data a crash loses.
	DefaultSaveInterval = 10 * time.Second

	// restFactor keeps the regular saves of a large store to a fifth of the time.
	restFactor = 4
)

// source is what a saver needs of an aggregator.
type source interface {
	Flush(context.Context) error
	Backup(context.Context, io.Writer) error
	Stats() aggregator.Stats
}

// saver keeps the file of --data up to date.
type saver struct {
	source source
	path   string
	log    *zap.Logger

	stop context.CancelFunc
	loop sync.WaitGroup

	operations atomic.Uint64 // that have ended, well or not

	saving *semaphore.Weighted // guards saved; first come, first served
	saved  version             // what the file holds at least
}

// version differs whenever the store may have changed.
type version struct{ operations, marks uint64 }

func startSaver(source source, path string, interval time.Duration, log *zap.Logger) *saver {
	ctx, stop := context.WithCancel(context.Background())
	s := &saver{source: source, path: path, log: log, stop: stop, saving: semaphore.NewWeighted(1)}
	s.loop.Go(func() { s.run(ctx, interval) })
	return s
}

// run saves at intervals until ctx ends.
func (s *saver) run(ctx context.Context, interval time.Duration) {
	failing := false
	for pause := interval; redisrun.Sleep(ctx, pause); {
		began := time.Now()
		err := s.saveIf(ctx, s.isStale)
		pause = max(interval, restFactor*time.Since(began))
		switch {
		case err != nil && ctx.Err() == nil:
			s.log.Error("changes are only in memory until a save succeeds", zap.Error(err))
		case err == nil && failing:
			s.log.Info("saving works again")
		}
		failing = err != nil
	}
}

func (s *saver) isStale() bool {
	stats := s.source.Stats()
	return stats.PendingMarks > 0 || s.saved != version{s.operations.Load(), stats.DeliveredMarks}
}

// afterChange returns once an operation that has succeeded is on disk. Those that wait together share a save.
func (s *saver) afterChange(ctx context.Context, what string, outcome error) error {
	number := s.operations.Add(1)
	if outcome != nil {
		return outcome
	}
	if err := s.saveIf(ctx, func() bool { return s.saved.operations < number }); err != nil {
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
	// The flush only brings the count up to date: a backup holds the marks that cannot be delivered too.
	_ = s.source.Flush(ctx)
	// Read before the backup, which may miss whatever comes later.
	current := version{s.operations.Load(), s.source.Stats().DeliveredMarks}
	if err := atomicfile.Write(s.path, func(file io.Writer) error { return s.source.Backup(ctx, file) }); err != nil {
		// Not wrapped, since no cause is the caller's fault.
		return fmt.Errorf("--data cannot be saved to %q: %s", s.path, err.Error())
	}
	s.saved = current
	s.log.Debug("saved the data", zap.Duration("took", time.Since(began)))
	return nil
}
