package main

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const batchSize = 1000

// setbitBatches sends a pipeline when it is full, and the rest on a timer. The
// marker that fills a batch sends it, so Redis's speed holds the traffic back.
type setbitBatches struct {
	minuteBitmaps
	stopTimer context.CancelFunc
	timer     sync.WaitGroup

	mu      sync.Mutex
	waiting []uint32

	flushing sync.Mutex
	flushErr error // kept, so that a failure on the timer reaches a caller
}

func startSetbitBatches(ctx context.Context, bitmaps minuteBitmaps, interval time.Duration) *setbitBatches {
	ctx, stop := context.WithCancel(ctx)
	s := &setbitBatches{minuteBitmaps: bitmaps, stopTimer: stop}
	s.timer.Go(func() {
		for sleep(ctx, interval) == nil {
			_ = s.flush(context.WithoutCancel(ctx))
		}
	})
	return s
}

func (s *setbitBatches) mark(ctx context.Context, u user) error {
	var full []uint32
	s.mu.Lock()
	if s.waiting = append(s.waiting, u.number); len(s.waiting) == batchSize {
		full, s.waiting = s.waiting, make([]uint32, 0, batchSize)
	}
	s.mu.Unlock()
	return s.send(ctx, full)
}

func (s *setbitBatches) flush(ctx context.Context) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	rest := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	s.flushErr = cmp.Or(s.flushErr, s.send(ctx, rest))
	return s.flushErr
}

func (s *setbitBatches) send(ctx context.Context, batch []uint32) error {
	if len(batch) == 0 {
		return nil
	}
	return setBits(ctx, s.rdb, s.thisMinute(), batch...)
}

func (s *setbitBatches) close(ctx context.Context) error {
	s.stopTimer()
	s.timer.Wait()
	return s.flush(ctx)
}
