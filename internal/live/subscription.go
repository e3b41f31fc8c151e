package live

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// subscription is a question that is asked again and again.
type subscription struct {
	task     query.Task
	receiver receiver // nil if the engine's memory of the answer is all that matters
	// ready is closed after the first outcome, or when there will be none.
	ready     chan struct{}
	markReady func()
	cancelled atomic.Bool

	period atomic.Int64 // a time.Duration
	// askedAt is when a caller with a maximum age last wanted it, in Unix nanoseconds, or 0.
	askedAt atomic.Int64
	// handles is how many callers keep it alive by a handle.
	handles atomic.Int64
	due     time.Time // the poller's
}

type receiver interface {
	// begin is called before the poll looks at the buffer.
	begin()
	receive(outcome query.Outcome, round *eraseCheck)
	// end is the last word, which readers get from then on.
	end(err error)
}

func newSubscription(task query.Task, r receiver) *subscription {
	s := &subscription{task: task, receiver: r, ready: make(chan struct{})}
	s.markReady = sync.OnceFunc(func() { close(s.ready) })
	return s
}

func (s *subscription) cancel() {
	s.cancelled.Store(true)
	s.markReady()
}

// shortenPeriod makes the period at most the given one, and reports whether that was a change.
func (s *subscription) shortenPeriod(period time.Duration) bool {
	current := s.period.Load()
	return (current == 0 || int64(period) < current) && (s.period.CompareAndSwap(current, int64(period)) || s.shortenPeriod(period))
}

// Watcher is a count that the polls keep up to date. It is safe for concurrent use.
type Watcher struct {
	*subscription
	latest  atomic.Pointer[query.Outcome] // with the last good count, even after an error
	stopped atomic.Pointer[error]
}

func newWatcher(term query.Term) *Watcher {
	w := &Watcher{}
	w.subscription = newSubscription(query.Task{Term: term}, w)
	w.handles.Store(1)
	w.latest.Store(&query.Outcome{Err: fault.New(fault.ErrUnavailable, "the first count has not arrived yet")})
	return w
}

// Count returns the last good count, and the error of the latest attempt.
func (w *Watcher) Count() (query.Count, error) {
	latest := w.latest.Load()
	count := latest.Count
	count.Warnings = slices.Clone(count.Warnings) // other callers, and the engine's cache, have the same
	if err := w.stopped.Load(); err != nil {
		return count, *err
	}
	return count, latest.Err
}

// Ready is closed once the first attempt has ended, well or not.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Stop can be called twice.
func (w *Watcher) Stop() { w.end(fault.New(fault.ErrClosed, "the watcher has been stopped")) }

func (w *Watcher) end(err error) {
	w.stopped.CompareAndSwap(nil, &err)
	w.cancel()
}

func (*Watcher) begin() {}

func (w *Watcher) receive(outcome query.Outcome, _ *eraseCheck) {
	if outcome.Err != nil {
		outcome.Count = w.latest.Load().Count
	}
	w.latest.Store(&outcome)
}
