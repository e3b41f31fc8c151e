package aggregator

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/live"
)

// Live is the users of a sliding window, or those who are [Connected], kept in
// memory. Reading it does no I/O and takes no lock. It has this process's marks
// and connections at once. It has the marks of others within two flush intervals,
// and their connections within about 200 ms. It is safe for concurrent use.
//
// A user whose mark is given up at a limit, such as [WithMaxNames], is in the
// view only until the poll after the flush that finds out.
//
// With [Event.Only] or [Event.Except], each user is checked against the groups before they
// join, so even this process's marks take until the next poll. So do changes of the groups.
//
// A method that returns an error still returns what the view last knew. The
// error is ErrUnavailable until the view is [Live.Ready], and while Redis cannot
// answer. Meanwhile, and in a sliding window for 10 seconds after that or after
// Redis has lost writes, only erased and refused users leave.
//
// Any other error but ErrBadID and ErrConflict means that the view has ended:
// ErrBadWindow for a window that does not suit, ErrBusy past 100,000 different
// views or 1,000 different filters, ErrLimitExceeded past 5 million users in
// all views, or ErrClosed.
type Live struct {
	hub     *live.Hub
	view    *live.View
	release func()
	stopped atomic.Bool
	stop    context.CancelFunc
	running context.Context
}

var errStopped = fault.New(ErrClosed, "the live view has been stopped")

// Live starts a view of [Connected], or of a window made by [Last] that is no
// longer than minutes are kept. It lasts until [Live.Stop] or [Aggregator.Close].
// Views of the same event and window share their memory.
//
// A process can have a view for each of its tenants: one poll renews them all,
// and starting or stopping one takes the same time however many there are.
// To start many, start them all before waiting for any, so that they load together.
func (e *Event) Live(window Window) *Live {
	l := &Live{hub: e.agg.hub}
	l.view, l.release = l.hub.Open(e.filteredTerm(window))
	l.running, l.stop = context.WithCancel(context.Background())
	return l
}

// Live is [Event.Live] for the default event.
func (a *Aggregator) Live(window Window) *Live { return a.active.Live(window) }

// Ready is closed once the first attempt to load the view has ended, well or not.
func (l *Live) Ready() <-chan struct{} { return l.view.Ready() }

// Has reports whether the user is in the window. It allocates nothing.
func (l *Live) Has(id string) (bool, error) {
	if l.stopped.Load() {
		return false, errStopped
	}
	return l.view.Has(id)
}

// HasInt is [Live.Has] for an integer ID.
func (l *Live) HasInt(id int64) (bool, error) {
	if l.stopped.Load() {
		return false, errStopped
	}
	return l.view.HasInt(id)
}

// Count returns the number of users in the window.
func (l *Live) Count() (Count, error) {
	if l.stopped.Load() {
		return Count{}, errStopped
	}
	count, err := l.view.Count()
	return countOf(count), err
}

// AsOf is when the view last read Redis, or the zero time.
func (l *Live) AsOf() time.Time {
	count, _ := l.view.Count()
	return count.AsOf
}

// Stop ends this view and its changes. Calling it twice is harmless.
func (l *Live) Stop() {
	l.stopped.Store(true)
	l.stop()
	l.release()
}

// Watcher keeps a count up to date in the background, so that an "N online"
// badge on every page view costs no I/O. It is safe for concurrent use.
type Watcher struct{ watcher *live.Watcher }

// Watch counts the window's users now and then at least once every interval,
// until [Watcher.Stop] or [Aggregator.Close]. Watchers and live views share
// their polls, so thousands of them cost Redis about what one does. The count
// of [Connected] follows each change, whatever the interval.
func (e *Event) Watch(window Window, interval time.Duration) *Watcher {
	return &Watcher{e.agg.hub.Watch(e.filteredTerm(window), interval)}
}

// Watch is [Event.Watch] for the default event.
func (a *Aggregator) Watch(window Window, interval time.Duration) *Watcher {
	return a.active.Watch(window, interval)
}

// Count returns the latest count without waiting. If the latest attempt
// failed, it returns that error and the last good count, whose AsOf says how
// old it is. Before the first count has arrived the error is ErrUnavailable.
func (w *Watcher) Count() (Count, error) {
	count, err := w.watcher.Count()
	return countOf(count), err
}

// Ready is closed once the first attempt to count has ended, well or not.
func (w *Watcher) Ready() <-chan struct{} { return w.watcher.Ready() }

// Stop ends the counting, after which Count returns ErrClosed. Calling it twice is harmless.
func (w *Watcher) Stop() { w.watcher.Stop() }
