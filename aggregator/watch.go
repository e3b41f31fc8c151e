package aggregator

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// Watcher keeps a count up to date in the background, so that an "N online"
// badge on every page view costs no I/O. It is safe for concurrent use.
type Watcher struct {
	latest      atomic.Pointer[watched]
	recount     func()
	stop        context.CancelFunc
	ready, done chan struct{}
}

type watched struct {
	count Count
	err   error
}

// Watch counts the window's users now and then once every interval, until
// [Watcher.Stop] or [Aggregator.Close].
func (e *Event) Watch(window Window, interval time.Duration) *Watcher {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{stop: stop, ready: make(chan struct{}), done: make(chan struct{})}
	var counting sync.Mutex // so that an older count never replaces a newer one
	w.recount = func() {
		counting.Lock()
		defer counting.Unlock()
		switch count, err := e.Count(ctx, window); {
		case ctx.Err() != nil:
			w.fail(fault.New(ErrClosed, "the watcher has been stopped"))
		case err != nil:
			w.fail(err)
		default:
			w.latest.Store(&watched{count: count})
		}
	}
	w.fail(fault.New(ErrUnavailable, "the first count has not arrived yet"))
	switch {
	case interval <= 0:
		w.fail(fault.New(ErrBadRequest, "the interval of Watch is %v: use one above zero", interval))
	case !e.agg.watchers.add(w):
		w.fail(ErrClosed)
	default:
		go func() {
			defer close(w.done)
			defer e.agg.watchers.remove(w)
			w.follow(ctx, interval)
		}()
		return w
	}
	close(w.ready)
	close(w.done)
	return w
}

// Watch is [Event.Watch] for the default event.
func (a *Aggregator) Watch(window Window, interval time.Duration) *Watcher {
	return a.active.Watch(window, interval)
}

// Count returns the latest count without waiting. If the latest attempt
// failed, it returns that error and the last good count, whose AsOf says how
// old it is. Before the first count has arrived the error is ErrUnavailable.
func (w *Watcher) Count() (Count, error) {
	latest := w.latest.Load()
	return latest.count, latest.err
}

// Ready is closed once the first attempt to count has ended, well or not.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Stop ends the counting, after which Count returns ErrClosed. Calling it twice is harmless.
func (w *Watcher) Stop() {
	w.stop()
	<-w.done
}

func (w *Watcher) follow(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	w.recount()
	close(w.ready)
	for running := true; running; w.recount() { // the last one notes the stop
		select {
		case <-ticker.C:
		case <-ctx.Done():
			running = false
		}
	}
}

func (w *Watcher) fail(err error) {
	failed := &watched{err: err}
	if latest := w.latest.Load(); latest != nil {
		failed.count = latest.count
	}
	w.latest.Store(failed)
}

// watchers is the running watchers of an aggregator.
type watchers struct {
	mu      sync.Mutex
	running map[*Watcher]struct{}
	stopped bool
}

func (ws *watchers) add(w *Watcher) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.stopped {
		return false
	}
	if ws.running == nil {
		ws.running = map[*Watcher]struct{}{}
	}
	ws.running[w] = struct{}{}
	return true
}

func (ws *watchers) remove(w *Watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.running, w)
}

func (ws *watchers) stopAll() {
	ws.mu.Lock()
	running := ws.running
	ws.running, ws.stopped = nil, true
	ws.mu.Unlock()
	for w := range running {
		w.Stop()
	}
}

func (ws *watchers) recountAll() {
	ws.mu.Lock()
	running := slices.Collect(maps.Keys(ws.running))
	ws.mu.Unlock()
	for _, w := range running {
		w.recount()
	}
}
