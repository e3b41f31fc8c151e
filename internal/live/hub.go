// Package live keeps answers in memory: who is in a sliding window, who has
// joined or left it, and counts. One poll renews all that are due, so thousands
// of them cost Redis what one does.
//
// A poll is an exact query, and a view changes by the difference between two
// of them. So erases, expiry and gaps in the journal need no handling here.
package live

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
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
	// MaxViews is of distinct events and windows.
	MaxViews = 1024
	// MaxUsers is in all views together.
	MaxUsers   = 5_000_000
	MaxStreams = 4096
)

// Engine is the part of query.Engine that a hub needs.
type Engine interface {
	Poll(ctx context.Context, tasks []query.Task, room int) []query.Outcome
	Erasures(ctx context.Context, since time.Time) (store.Erasures, error)
	IsWithin(asOf time.Time, maxAge time.Duration) bool
}

// Config is what a Hub needs.
type Config struct {
	Engine   Engine
	Buffer   *buffer.Buffer
	Interval time.Duration // between flushes
	Now      func() time.Time
	// KeptMinutes is for how long minutes are kept, or 0 until Redis has told.
	KeptMinutes func() time.Duration
	// Polled accounts for a poll.
	Polled func(took time.Duration, err error)
}

// Hub is one process's views and standing counts. It is safe for concurrent
// use, and has no goroutine until it has something to poll.
type Hub struct {
	Config
	// Questions about days or more have their own poller, so that a long read holds up no view.
	recent, history *poller
	streams         atomic.Int64

	// The maps can be read without the lock.
	mu            sync.Mutex
	views         *xsync.Map[query.Term, *View]
	counts, lists *keptFresh
	lookedForIdle time.Time
	closed        bool
	stop          context.CancelFunc // nil until the pollers run
	running       sync.WaitGroup
}

type keptFresh = xsync.Map[query.Term, *subscription]

// New does no I/O.
func New(config Config) *Hub {
	h := &Hub{Config: config, views: xsync.NewMap[query.Term, *View](), counts: xsync.NewMap[query.Term, *subscription](), lists: xsync.NewMap[query.Term, *subscription]()}
	h.recent, h.history = newPoller(h), newPoller(h)
	return h
}

// Open returns the term's view, which lasts until every caller has released it.
// If there can be none, it returns one that has ended with the reason.
func (h *Hub) Open(term query.Term) (v *View, release func()) {
	term = withWindow(term)
	h.mu.Lock()
	defer h.mu.Unlock()
	v, known := h.views.Load(term)
	if known && !v.status.Load().ended {
		v.shortenPeriod(h.Interval)
		h.recent.wake()
	} else if v = newView(term); h.closed {
		v.end(fault.ErrClosed)
	} else if err := h.checkWindow(term.Window); err != nil {
		v.end(err)
	} else if !known && h.views.Size() >= MaxViews {
		v.end(fault.New(fault.ErrBusy, "this process already has %d live views: stop one, or use the event and window of one", MaxViews))
	} else {
		v.shortenPeriod(h.Interval)
		h.startView(v)
	}
	v.handles.Add(1)
	return v, sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if v.handles.Add(-1); v.isIdle() {
			h.dropView(v)
		}
	})
}

func withWindow(term query.Term) query.Term {
	term.Window = cmp.Or(term.Window, query.DefaultWindow)
	return term
}

func (h *Hub) checkWindow(window calendar.Window) error {
	if length, kept := window.Length(), h.KeptMinutes(); length <= 0 {
		return fault.New(fault.ErrBadWindow, "a live view needs a window that slides: give a positive duration for last, such as 5m")
	} else if kept > 0 && length > kept {
		return fault.New(fault.ErrBadWindow, "last is %s, but minutes are kept for %s: use at most that, or raise --keep-minutes",
			calendar.FormatDuration(length), calendar.FormatDuration(kept))
	}
	return nil
}

func (h *Hub) startView(v *View) {
	h.views.Store(v.task.Term, v)
	h.routeMarks()
	h.schedule(v.subscription, true)
}

func (h *Hub) dropView(v *View) {
	if current, _ := h.views.Load(v.task.Term); current == v {
		h.views.Delete(v.task.Term)
		h.routeMarks()
	}
	v.end(fault.New(fault.ErrClosed, "the live view has been stopped"))
}

// routeMarks has the buffer hand each mark to the views that it concerns.
func (h *Hub) routeMarks() {
	if h.views.Size() == 0 {
		h.Buffer.Listen(nil)
		return
	}
	var views ident.Index[[]*View]
	for term, v := range h.views.All() {
		views.Set(term.Event, append(views.Get(term.Event), v))
	}
	h.Buffer.Listen(func(mark buffer.Heard) {
		for some := range views.Selecting(mark.Event) {
			for _, v := range some {
				v.mark(mark, h.Now)
			}
		}
	})
}

func (h *Hub) usersOfViews() (users int) {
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
		w.shortenPeriod(h.alignPeriod(interval))
		h.schedule(w.subscription, true)
	}
	return w
}

// alignPeriod shortens a period to a multiple of the flush interval, or to that halved some times.
func (h *Hub) alignPeriod(period time.Duration) time.Duration {
	step := h.Interval
	for step > period {
		step /= 2
	}
	return period.Truncate(step)
}

func (h *Hub) pollerOf(window calendar.Window) *poller {
	if length := cmp.Or(window, query.DefaultWindow).Length(); length > 0 && length < 24*time.Hour {
		return h.recent
	}
	return h.history
}

func (h *Hub) schedule(s *subscription, atOnce bool) {
	if h.stop == nil {
		var ctx context.Context
		ctx, h.stop = context.WithCancel(context.Background())
		h.running.Go(func() { h.recent.run(ctx) })
		h.running.Go(func() { h.history.run(ctx) })
	}
	h.pollerOf(s.task.Window).add(s, atOnce)
}

// Refresh brings every view and watcher up to date now.
func (h *Hub) Refresh(ctx context.Context) {
	for _, p := range [...]*poller{h.recent, h.history} {
		p.refresh(ctx, func(s *subscription) bool { return s.handles.Load() > 0 })
	}
}

// RefreshViews is Refresh for the views alone, those of checks too.
func (h *Hub) RefreshViews(ctx context.Context) {
	for _, p := range [...]*poller{h.recent, h.history} {
		p.refresh(ctx, func(s *subscription) bool { return s.task.Roster != nil })
	}
}

// Close ends every view, stream and watcher. It can be called twice.
func (h *Hub) Close() {
	h.mu.Lock()
	if h.closed = true; h.stop != nil {
		h.stop()
	}
	h.mu.Unlock()
	h.running.Wait()
	h.Buffer.Listen(nil)
	for _, p := range [...]*poller{h.recent, h.history} {
		p.mu.Lock()
		for _, s := range p.subscriptions {
			if s.receiver != nil {
				s.receiver.end(fault.ErrClosed)
			}
			s.cancel()
		}
		p.mu.Unlock()
	}
}
