// Package live keeps answers in memory: who is in a sliding window, who has
// joined or left it, and counts. One poll renews all that are due, so thousands
// of them cost Redis what one does.
//
// A poll is an exact query, and a view changes by the difference between two
// of them. So erases, expiry and gaps in the journal need no handling here.
//
// The Hub owns the subscriptions, which a poller asks again and again. A View is
// a subscription to the users of a window, which it keeps in a userSet, and a
// Watcher is one to their number. stream.go passes a view's changes to consumers.
package live

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// The limits of one process.
const (
	// MaxViews limits the views of distinct events and windows.
	MaxViews = 1024
	// MaxUsers limits the users in all views together.
	MaxUsers = 5_000_000
)

// Engine is the part of query.Engine that a hub needs.
type Engine interface {
	Poll(ctx context.Context, questions []query.Question, room int) []query.PollResult
	Erasures(ctx context.Context, since time.Time) (store.Erasures, error)
}

// Config is what a Hub needs.
type Config struct {
	Engine Engine
	Buffer *buffer.Buffer
	// Interval is the time between two flushes, and between two polls of a view.
	Interval time.Duration
	Now      func() time.Time
	// KeptMinutes returns for how long minutes are kept, or 0 until Redis has told.
	KeptMinutes func() time.Duration
	// Polled is told of each poll, for the statistics.
	Polled func(took time.Duration, err error)
}

// Hub holds one process's views and subscriptions to counts. It is safe for
// concurrent use, and has no goroutine until it has something to poll.
type Hub struct {
	config Config
	// Windows of a day or more have their own poller, so that a long read holds up no view.
	recent, history *poller
	streams         *streams

	// mu guards changes to the fields below. The map can be read without it.
	mu      sync.Mutex
	views   *xsync.Map[query.Term, *View]
	closed  bool
	stop    context.CancelFunc // nil until the pollers run
	running sync.WaitGroup
}

// New returns a hub without views. It does no I/O.
func New(config Config) *Hub {
	h := &Hub{config: config, streams: newStreams(), views: xsync.NewMap[query.Term, *View]()}
	h.recent = newPoller(h)
	h.history = newPoller(h)
	return h
}

// Open returns the term's view, which lasts until every caller has released it.
// If there can be none, it returns one that has ended with the reason.
func (h *Hub) Open(term query.Term) (v *View, release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	v = h.findOrStartView(withWindow(term))
	v.handles++
	return v, sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		v.handles--
		if v.handles == 0 {
			h.dropView(v)
		}
	})
}

func (h *Hub) findOrStartView(term query.Term) *View {
	v, known := h.views.Load(term)
	if known && !v.hasEnded() {
		return v
	}

	v = newView(term, h.config.Interval)
	windowErr := h.checkWindow(term.Window)
	switch {
	case h.closed:
		v.end(fault.ErrClosed)
	case windowErr != nil:
		v.end(windowErr)
	case !known && h.views.Size() >= MaxViews:
		v.end(fault.New(fault.ErrBusy,
			"this process already has %d live views: stop one, or use the event and window of one", MaxViews))
	default:
		h.startView(v)
	}
	return v
}

// withWindow spells out the default window, so that both spellings share a view.
func withWindow(term query.Term) query.Term {
	term.Window = cmp.Or(term.Window, query.DefaultWindow)
	return term
}

// checkWindow says why a window does not suit a view, or returns nil.
func (h *Hub) checkWindow(window calendar.Window) error {
	length := window.Length()
	if length <= 0 {
		return fault.New(fault.ErrBadWindow,
			"a live view needs a window that slides: give a positive duration for last, such as 5m")
	}
	if kept := h.config.KeptMinutes(); kept > 0 && length > kept {
		return fault.New(fault.ErrBadWindow,
			"last is %s, but minutes are kept for %s: use at most that, or raise --keep-minutes",
			calendar.FormatDuration(length), calendar.FormatDuration(kept))
	}
	return nil
}

func (h *Hub) startView(v *View) {
	h.views.Store(v.term(), v)
	h.routeMarks()
	h.startPollers()
	h.pollerOf(v.term().Window).add(v.subscription)
}

func (h *Hub) dropView(v *View) {
	// A view that has ended may have been replaced by a new one of the same term.
	if current, _ := h.views.Load(v.term()); current == v {
		h.views.Delete(v.term())
		h.routeMarks()
	}
	v.end(fault.New(fault.ErrClosed, "the live view has been stopped"))
}

// routeMarks has the buffer hand each mark to the views that it concerns.
func (h *Hub) routeMarks() {
	if h.views.Size() == 0 {
		h.config.Buffer.Listen(nil)
		return
	}
	var bySelector ident.Index[[]*View]
	for term, v := range h.views.All() {
		bySelector.Set(term.Event, append(bySelector.Get(term.Event), v))
	}
	h.config.Buffer.Listen(func(mark buffer.Heard) {
		for views := range bySelector.Selecting(mark.Event) {
			for _, v := range views {
				v.mark(mark, h.config.Now)
			}
		}
	})
}

func (h *Hub) usersInViews() (users int) {
	for _, v := range h.views.All() {
		users += v.size()
	}
	return users
}

// Watch counts the term now, and then at least once every interval.
func (h *Hub) Watch(term query.Term, interval time.Duration) *Watcher {
	w := newWatcher(term)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case interval <= 0:
		w.end(fault.New(fault.ErrBadRequest, "the interval of Watch is %v: use one above zero", interval))
	case h.closed:
		w.end(fault.ErrClosed)
	default:
		w.subscription.period = h.alignPeriod(interval)
		h.startPollers()
		h.pollerOf(term.Window).add(w.subscription)
	}
	return w
}

// alignPeriod shortens a period to a multiple of the flush interval, or of its half, its
// quarter and so on. Subscriptions with such periods fall due together, and share a poll.
func (h *Hub) alignPeriod(period time.Duration) time.Duration {
	step := h.config.Interval
	for step > period {
		step /= 2
	}
	return period.Truncate(step)
}

func (h *Hub) pollers() [2]*poller { return [...]*poller{h.recent, h.history} }

func (h *Hub) pollerOf(window calendar.Window) *poller {
	length := cmp.Or(window, query.DefaultWindow).Length()
	if length > 0 && length < 24*time.Hour {
		return h.recent
	}
	return h.history
}

// startPollers does nothing if they are running. The caller has the lock.
func (h *Hub) startPollers() {
	if h.stop != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	for _, p := range h.pollers() {
		h.running.Go(func() { p.run(ctx) })
	}
}

// Refresh brings every view and watcher up to date now.
func (h *Hub) Refresh(ctx context.Context) {
	for _, p := range h.pollers() {
		p.pollNow(ctx, func(*subscription) bool { return true })
	}
}

// RefreshViews brings every view up to date now.
func (h *Hub) RefreshViews(ctx context.Context) {
	for _, p := range h.pollers() {
		p.pollNow(ctx, (*subscription).isView)
	}
}

// Close ends every view, stream and watcher. Calling it twice is harmless.
func (h *Hub) Close() {
	h.mu.Lock()
	h.closed = true
	if h.stop != nil {
		h.stop()
	}
	h.mu.Unlock()

	h.running.Wait()
	h.config.Buffer.Listen(nil)
	for _, p := range h.pollers() {
		p.endAll(fault.ErrClosed)
	}
}
