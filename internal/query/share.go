package query

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// slowFailure is the wait after which a run's failure also fails those queued
// behind it, who would otherwise sit through two timeouts.
const slowFailure = 500 * time.Millisecond

// sharer lets concurrent callers with the same question share one run of it.
//
// Unlike with singleflight, nobody joins a run that has begun, since that
// run's snapshot may lack the caller's latest marks. All who arrive during one
// run share the next. The zero value is ready for use.
type sharer[K comparable, V any] struct {
	mu sync.Mutex
	// next has a key while a run is under way, and the run that follows, if any.
	next map[K]*sharedRun[V]
}

type sharedRun[V any] struct {
	work    func() (V, error)
	cancel  context.CancelFunc
	waiters int
	done    chan struct{}
	value   V
	err     error
}

// do returns the result of a run of work that began after the call.
func (s *sharer[K, V]) do(ctx context.Context, key K, work func(context.Context) (V, error)) (value V, err error) {
	if ctx.Err() != nil {
		return value, redisrun.Diagnose(ctx.Err())
	}
	s.mu.Lock()
	run, busy := s.next[key]
	if !busy {
		if s.next == nil {
			s.next = map[K]*sharedRun[V]{}
		}
		s.next[key] = nil
		s.mu.Unlock()
		// Nobody can join this run, so it needs no goroutine, whose start is a good part of a warm answer's time.
		run = &sharedRun[V]{work: func() (V, error) { return work(ctx) }}
		slowErr := run.perform()
		if ctx.Err() != nil { // this caller's deadline says nothing of Redis
			slowErr = nil
		}
		if following := s.handOver(key); following != nil {
			go s.serve(key, following, slowErr)
		}
		return run.value, run.err
	}
	if run == nil {
		// The run outlives the caller who happens to create it.
		runCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		run = &sharedRun[V]{
			work:   func() (V, error) { return work(runCtx) },
			cancel: cancel,
			done:   make(chan struct{}),
		}
	}
	run.waiters++
	s.next[key] = run
	s.mu.Unlock()

	select {
	case <-run.done:
		return run.value, run.err
	case <-ctx.Done():
		s.leave(key, run)
		return value, redisrun.Diagnose(ctx.Err())
	}
}

// leave cancels a run that nobody waits for any more.
func (s *sharer[K, V]) leave(key K, run *sharedRun[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run.waiters--
	if run.waiters == 0 {
		run.cancel()
		if s.next[key] == run {
			s.next[key] = nil
		}
	}
}

// serve performs a run and all that follow it. A run that inherits an error fails with that instead.
func (s *sharer[K, V]) serve(key K, run *sharedRun[V], inherited error) {
	for run != nil {
		if inherited != nil {
			run.err = inherited
			inherited = nil
		} else {
			inherited = run.perform()
		}
		following := s.handOver(key)
		run.cancel()
		close(run.done)
		run = following
	}
}

// handOver ends the run under way, and returns the one that follows, if any.
func (s *sharer[K, V]) handOver(key K) *sharedRun[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	following := s.next[key]
	if following == nil {
		delete(s.next, key)
	} else {
		s.next[key] = nil
	}
	return following
}

// perform does the work, and returns its error if the next run should inherit it.
func (r *sharedRun[V]) perform() error {
	began := time.Now()
	r.value, r.err = r.safely()
	if errors.Is(r.err, fault.ErrUnavailable) && time.Since(began) > slowFailure {
		return r.err
	}
	return nil
}

// safely turns a panic into an error. On the run's own goroutine no caller
// could recover from it, and it would end the embedding app.
func (r *sharedRun[V]) safely() (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the query panicked, which is a bug in rollcall: %v", cause)
		}
	}()
	return r.work()
}
