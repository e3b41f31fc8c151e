package aggregator

import (
	"time"

	"github.com/rollcall/rollcall/internal/live"
)

// Watcher keeps a count up to date in the background, so that an "N online"
// badge on every page view costs no I/O. It is safe for concurrent use.
type Watcher struct{ watcher *live.Watcher }

// Watch counts the window's users now and then at least once every interval,
// until [Watcher.Stop] or [Aggregator.Close]. Watchers and live views share
// their polls, so thousands of them cost Redis about what one does.
func (e *Event) Watch(window Window, interval time.Duration) *Watcher {
	return &Watcher{e.agg.hub.Watch(e.term(window), interval)}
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
