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

func (s *sharer[K, V]) do(ctx context.Context, key K, work func(context.Context) (V, error)) (value V, err error) {
	if ctx.Err() != nil {
		return value, redisrun.Diagnose(ctx.Err())
	}
	s.mu.Lock()
	run, busy := s.next[key]
	if run == nil {
		// The run outlives the caller who happens to create it.
		runCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		run = &sharedRun[V]{work: func() (V, error) { return work(runCtx) }, cancel: cancel, done: make(chan struct{})}
	}
	run.waiters++
	if busy {
		s.next[key] = run
	} else {
		if s.next == nil {
			s.next = map[K]*sharedRun[V]{}
		}
		s.next[key] = nil
		go s.serve(key, run)
	}
	s.mu.Unlock()

	select {
	case <-run.done:
		return run.value, run.err
	case <-ctx.Done():
		s.leave(key, run)
		return value, redisrun.Diagnose(ctx.Err())
	}
}

func (s *sharer[K, V]) leave(key K, run *sharedRun[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run.waiters--; run.waiters == 0 {
		run.cancel()
		if s.next[key] == run {
			s.next[key] = nil
		}
	}
}

func (s *sharer[K, V]) serve(key K, run *sharedRun[V]) {
	var inherited error
	for run != nil {
		began := time.Now()
		if run.err = inherited; inherited == nil {
			run.value, run.err = run.safely()
		}
		if inherited = nil; errors.Is(run.err, fault.ErrUnavailable) && time.Since(began) > slowFailure {
			inherited = run.err
		}
		s.mu.Lock()
		following := s.next[key]
		if s.next[key] = nil; following == nil {
			delete(s.next, key)
		}
		s.mu.Unlock()
		run.cancel()
		close(run.done)
		run = following
	}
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
