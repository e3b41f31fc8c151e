package live

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// subscription is a question that a poller asks again and again.
type subscription struct {
	question query.Question
	receiver receiver
	// ready is closed after the first answer, or when there will be none.
	ready     chan struct{}
	markReady func()
	cancelled atomic.Bool

	// period is set before the first poll.
	period time.Duration
	// due is the time of the next poll. The poller's lock guards it.
	due time.Time
}

// receiver is a View or a Watcher.
type receiver interface {
	receive(result query.PollResult, erases eraseCheck)
	// end stops the receiver. Its readers get the error from then on.
	end(err error)
}

func newSubscription(question query.Question, r receiver) *subscription {
	s := &subscription{question: question, receiver: r, ready: make(chan struct{})}
	s.markReady = sync.OnceFunc(func() { close(s.ready) })
	return s
}

func (s *subscription) isView() bool {
	_, isView := s.receiver.(*View)
	return isView
}

func (s *subscription) cancel() {
	s.cancelled.Store(true)
	s.markReady()
}

// Watcher is a count that the polls keep up to date. It is safe for concurrent use.
type Watcher struct {
	subscription *subscription
	latest       atomic.Pointer[query.PollResult] // has the last good count, even after an error
	stopped      atomic.Pointer[error]
}

func newWatcher(term query.Term) *Watcher {
	w := &Watcher{}
	w.subscription = newSubscription(query.Question{Term: term}, w)
	w.latest.Store(&query.PollResult{Err: fault.New(fault.ErrUnavailable, "the first count has not arrived yet")})
	return w
}

// Count returns the last good count, and the error of the latest attempt.
func (w *Watcher) Count() (query.Count, error) {
	latest := w.latest.Load()
	if err := w.stopped.Load(); err != nil {
		return latest.Count, *err
	}
	return latest.Count, latest.Err
}

// Ready is closed once the first attempt has ended, well or not.
func (w *Watcher) Ready() <-chan struct{} { return w.subscription.ready }

// Stop ends the counting. Calling it twice is harmless.
func (w *Watcher) Stop() { w.end(fault.New(fault.ErrClosed, "the watcher has been stopped")) }

func (w *Watcher) end(err error) {
	w.stopped.CompareAndSwap(nil, &err)
	w.subscription.cancel()
}

func (w *Watcher) receive(result query.PollResult, _ eraseCheck) {
	if result.Err != nil {
		result.Count = w.latest.Load().Count
	}
	w.latest.Store(&result)
}
