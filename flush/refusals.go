package flush

import (
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/store/write"
)

// GivenUpError is how Flush and Deliver report a caller's marks that can never be stored,
// once the others are in Redis. It reads as the first refusal.
type GivenUpError struct{ Refusals []write.Refusal }

func (e *GivenUpError) Error() string { return e.Unwrap().Error() }
func (e *GivenUpError) Unwrap() error { return e.Refusals[0].Err }

// OnRefusal sets the function that is told of all marks that are given up, before they leave the buffer. It must not block.
func (f *Flusher) OnRefusal(listener func(refused buffer.Entry)) {
	f.refusals.mu.Lock()
	defer f.refusals.mu.Unlock()
	f.refusals.listener = listener
}

// refusalWatchers lets a caller hear that its marks were given up, also when
// the flush that found out was not its own.
type refusalWatchers struct {
	mu       sync.Mutex
	watchers []*refusalWatcher
	// listener hears of every refusal. It may be nil.
	listener func(buffer.Entry)
}

type refusalWatcher struct {
	own      func(buffer.Entry) bool
	refusals []write.Refusal
}

// watch gathers the refusals of the entries that own picks, until stop.
func (r *refusalWatchers) watch(own func(buffer.Entry) bool) *refusalWatcher {
	r.mu.Lock()
	defer r.mu.Unlock()
	watcher := &refusalWatcher{own: own}
	r.watchers = append(r.watchers, watcher)
	return watcher
}

// stop returns the refusals that concerned the watcher. Stopping twice is harmless.
func (r *refusalWatchers) stop(watcher *refusalWatcher) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers = slices.DeleteFunc(r.watchers, func(other *refusalWatcher) bool { return other == watcher })
	if watcher.refusals == nil {
		return nil
	}
	return &GivenUpError{Refusals: watcher.refusals}
}

func (r *refusalWatchers) tell(refusals []write.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, refusal := range refusals {
		if r.listener != nil {
			r.listener(refusal.Entry)
		}
		for _, watcher := range r.watchers {
			if watcher.own(refusal.Entry) {
				watcher.refusals = append(watcher.refusals, refusal)
			}
		}
	}
}
