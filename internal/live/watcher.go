package live

import (
	"slices"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// Watcher is a count that the polls keep up to date. It is safe for concurrent use.
type Watcher struct {
	*standing
	latest  atomic.Pointer[query.Outcome] // with the last good count, even after an error
	stopped atomic.Pointer[error]
}

func newWatcher(term query.Term) *Watcher {
	w := &Watcher{}
	w.standing = newStanding(query.Task{Term: term}, w)
	w.holders.Store(1)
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

func (w *Watcher) receive(outcome query.Outcome, _ *round) {
	if outcome.Err != nil {
		outcome.Count = w.latest.Load().Count
	}
	w.latest.Store(&outcome)
}
