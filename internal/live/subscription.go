package live

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// subscription is a question whose answer is kept current: by a poller, or by the copy of who is connected.
type subscription struct {
	question query.Question
	receiver receiver
	// ready is closed after the first answer, or when there will be none.
	ready     chan struct{}
	readyOnce sync.Once

	// list has the subscription at place until it is cancelled.
	list  *subscriptionList
	place *list.Element
	// stopFollowing is nil if a poller gives the answers.
	stopFollowing func()
}

// receiver is a View or a Watcher.
type receiver interface {
	receive(result *query.PollResult, poll *finishedPoll)
	// end stops the receiver. Its readers get the error from then on.
	end(err error)
}

func (s *subscription) init(question query.Question, r receiver) {
	s.question = question
	s.receiver = r
	s.ready = make(chan struct{})
}

func (s *subscription) isView() bool { return s.question.Members != nil }

func (s *subscription) markReady() { s.readyOnce.Do(func() { close(s.ready) }) }

// cancel stops the answers, apart from one that is under way. Calling it twice is harmless.
func (s *subscription) cancel() {
	if s.list != nil {
		s.list.remove(s)
	}
	if s.stopFollowing != nil {
		s.stopFollowing()
	}
	s.markReady()
}

// subscriptionList keeps subscriptions in the order in which they began. Adding and
// removing one take constant time. It is safe for concurrent use, and the zero value is empty.
type subscriptionList struct {
	mu            sync.Mutex
	subscriptions list.List
}

func (l *subscriptionList) add(s *subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.list = l
	s.place = l.subscriptions.PushBack(s)
}

func (l *subscriptionList) remove(s *subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.place != nil {
		l.subscriptions.Remove(s.place)
		s.place = nil
	}
}

func (l *subscriptionList) has(s *subscription) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return s.list == l && s.place != nil
}

func (l *subscriptionList) isEmpty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.subscriptions.Len() == 0
}

func (l *subscriptionList) appendTo(all []*subscription) []*subscription {
	l.mu.Lock()
	defer l.mu.Unlock()
	all = slices.Grow(all, l.subscriptions.Len())
	for place := l.subscriptions.Front(); place != nil; place = place.Next() {
		all = append(all, place.Value.(*subscription))
	}
	return all
}

// Watcher is a count that is kept up to date. It is safe for concurrent use.
type Watcher struct {
	hub          *Hub
	subscription subscription
	latest       atomic.Pointer[watchedCount]
	stopped      atomic.Pointer[error]
	// view is set, and has the count, if the watcher counts who is connected and has a filter.
	view *View
}

// watchedCount is the last good count, and the error of the latest attempt.
type watchedCount struct {
	count query.Count
	err   error
}

var notCounted = &watchedCount{err: fault.New(fault.ErrUnavailable, "the first count has not arrived yet")}

func newWatcher(h *Hub, term query.FilteredTerm) *Watcher {
	w := &Watcher{hub: h}
	w.subscription.init(query.Question{FilteredTerm: term}, w)
	w.latest.Store(notCounted)
	return w
}

// Count returns the last good count, and the error of the latest attempt.
func (w *Watcher) Count() (query.Count, error) {
	latest := w.latest.Load()
	if w.view != nil {
		latest = &watchedCount{}
		latest.count, latest.err = w.view.Count()
	}
	if err := w.stopped.Load(); err != nil {
		return latest.count, *err
	}
	count := latest.count
	if latest.err == nil && w.view == nil && w.subscription.question.Window.IsConnected() { // a push comes only with a change
		count.AsOf = w.hub.config.Connected.AsOf()
		count.Coverage = connectedAt(count.AsOf)
	}
	return count, latest.err
}

// Ready is closed once the first attempt has ended, well or not.
func (w *Watcher) Ready() <-chan struct{} {
	if w.view != nil {
		return w.view.Ready()
	}
	return w.subscription.ready
}

// Stop ends the counting. Calling it twice is harmless.
func (w *Watcher) Stop() { w.end(fault.New(fault.ErrClosed, "the watcher has been stopped")) }

func (w *Watcher) end(err error) {
	w.stopped.CompareAndSwap(nil, &err)
	w.subscription.cancel()
}

func (w *Watcher) receive(result *query.PollResult, _ *finishedPoll) { w.set(result.Count, result.Err) }

func (w *Watcher) set(count query.Count, err error) {
	if err != nil {
		count, _ = w.Count()
	}
	w.latest.Store(&watchedCount{count: count, err: err})
}
