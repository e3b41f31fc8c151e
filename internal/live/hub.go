// Package live keeps answers in memory: who is in a sliding window or connected, who has
// joined or left, and counts. One poll renews all that are due, so thousands
// of them cost Redis what one does.
//
// A poll is an exact query, and a view changes by the difference between two
// of them. So erases, expiry and gaps in the journal need no handling here.
//
// The Hub owns the subscriptions, which a poller asks again and again, unless their changes are
// pushed (connected.go). A View is a subscription to the users of a window, which it keeps in
// eventUsers, and a Watcher is one to their number. routes.go hands the process's own marks to
// the views, and grace.go keeps users from leaving after a fault. stream.go passes a view's changes to consumers.
// A view with a filter follows the one without it (filtered.go), and a checker asks which of its users pass.
package live

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// The limits of one process.
const (
	// MaxViews limits the views of distinct events and windows.
	MaxViews = 100_000
	// MaxUsers limits the users in all views together.
	MaxUsers = 5_000_000
	// MaxFilters limits the distinct filters of views, each of which costs a query for each poll.
	MaxFilters = 1000
)

// Engine is the part of query.Engine that a hub needs.
type Engine interface {
	Poll(ctx context.Context, questions []query.Question, room int) []query.PollResult
	FollowGroups(ctx context.Context, groups *query.KnownGroups, ids []string) (query.Passage, error)
	Erasures(ctx context.Context, since time.Time) (store.Erasures, error)
}

// Config is what a Hub needs.
type Config struct {
	Engine    Engine
	Connected Connected
	Buffer    *buffer.Buffer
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
	// users counts those whom all views together have announced.
	users    atomic.Int64
	routes   markRoutes
	refusals refusalLog
	// followers has the subscriptions to who is connected.
	followers subscriptionList

	mu       sync.Mutex
	views    map[viewKey]*View
	checkers map[query.Filter]*checker
	closed   bool
	stop     context.CancelFunc // nil until the pollers run
	running  sync.WaitGroup
}

// viewKey is what callers who share a view have in common.
type viewKey struct {
	term    query.FilteredTerm
	byEvent bool
}

// New returns a hub without views. It does no I/O.
func New(config Config) *Hub {
	h := &Hub{config: config, streams: newStreams(), views: map[viewKey]*View{}, checkers: map[query.Filter]*checker{}}
	h.refusals.life = graceLength + 2*config.Interval
	h.recent = newPoller(h)
	h.history = newPoller(h)
	return h
}

// Open returns the term's view, which lasts until every caller has released it.
// If there can be none, it returns one that has ended with the reason.
func (h *Hub) Open(term query.FilteredTerm) (v *View, release func()) {
	return h.open(viewKey{term: withWindow(term)})
}

// OpenByEvent is Open for a view that keeps the users of each of a pattern's events apart.
func (h *Hub) OpenByEvent(term query.FilteredTerm) (v *View, release func()) {
	return h.open(viewKey{term: withWindow(term), byEvent: true})
}

func (h *Hub) open(key viewKey) (v *View, release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hold(key)
}

// hold is open for a caller who has the lock. The function that it returns takes the lock.
func (h *Hub) hold(key viewKey) (v *View, release func()) {
	v = h.findOrStartView(key)
	v.handles++
	return v, sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.release(v)
	})
}

// release ends a view once nobody has it open. The caller has the lock.
func (h *Hub) release(v *View) {
	v.handles--
	if v.handles == 0 {
		h.removeView(v)
		v.end(errViewStopped)
	}
}

var errViewStopped = fault.New(fault.ErrClosed, "the live view has been stopped")

func (h *Hub) findOrStartView(key viewKey) *View {
	if known := h.views[key]; known != nil {
		if !known.hasEnded() {
			return known
		}
		h.removeView(known)
	}

	v := newView(h, key)
	windowErr := checkWindow(key.term.Window, h.config.KeptMinutes())
	switch {
	case h.closed:
		v.end(fault.ErrClosed)
	case windowErr != nil:
		v.end(windowErr)
	case len(h.views) >= MaxViews:
		v.end(fault.New(fault.ErrBusy,
			"this process already has %d live views: stop one, or use the event and window of one", MaxViews))
	case !h.hasRoomFor(key.term.Filter):
		v.end(fault.New(fault.ErrBusy,
			"the live views of this process already have %d different filters: stop one, or use the filter of one", MaxFilters))
	default:
		h.startView(v)
	}
	return v
}

// withWindow spells out the default window, so that both spellings share a view.
func withWindow(term query.FilteredTerm) query.FilteredTerm {
	term.Window = cmp.Or(term.Window, query.DefaultWindow)
	return term
}

// checkWindow says why a window does not suit a view, or returns nil.
func checkWindow(window calendar.Window, keptMinutes time.Duration) error {
	length := window.Length()
	if length <= 0 && !window.IsConnected() {
		return fault.New(fault.ErrBadWindow,
			"a live view needs a window that slides: give a positive duration for last, such as 5m, or ask who is connected")
	}
	if keptMinutes > 0 && length > keptMinutes {
		return fault.New(fault.ErrBadWindow,
			"last is %s, but minutes are kept for %s: use at most that, or raise --keep-minutes",
			calendar.FormatDuration(length), calendar.FormatDuration(keptMinutes))
	}
	return nil
}

func (h *Hub) startView(v *View) {
	h.views[v.key()] = v
	if !v.term().Filter.IsZero() {
		h.startFiltering(v)
		return
	}
	if v.term().Window.IsConnected() {
		detail := connection.Union
		if v.byEvent {
			detail = connection.ByEvent
		}
		h.startFollowing(&v.subscription, detail, connectedView{v})
		return
	}
	// The routes come first, so that the first poll has every mark that the view has missed.
	if h.routes.add(v) == 1 {
		h.config.Buffer.Listen(h.routes.mark)
	}
	h.startPolling(&v.subscription, h.config.Interval)
}

// removeView does nothing if the view has never started, or has ended and been replaced.
func (h *Hub) removeView(v *View) {
	if h.views[v.key()] != v {
		return
	}
	delete(h.views, v.key())
	if v.link != nil {
		h.stopFiltering(v)
		return
	}
	if !v.term().Window.IsConnected() && h.routes.remove(v) == 0 {
		h.config.Buffer.Listen(nil)
		h.refusals.clear()
	}
}

// room returns how many more users the views may have.
func (h *Hub) room() int { return MaxUsers - int(h.users.Load()) }

// NoteRefusal tells the views of marks that have been given up, so that their users leave with the next poll.
// Call it while the buffer still has the marks.
func (h *Hub) NoteRefusal(refused buffer.Entry) {
	if h.routes.concerns(refused) {
		h.refusals.add(refused)
	}
}

// Watch counts the term now, and then at least once every interval.
func (h *Hub) Watch(term query.FilteredTerm, interval time.Duration) *Watcher {
	w := newWatcher(h, term)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case interval <= 0:
		w.end(fault.New(fault.ErrBadRequest, "the interval of Watch is %v: use one above zero", interval))
	case h.closed:
		w.end(fault.ErrClosed)
	case term.Window.IsConnected() && !term.Filter.IsZero(): // the users are needed to count them
		w.view, w.subscription.stopFollowing = h.hold(viewKey{term: term})
	case term.Window.IsConnected():
		h.startFollowing(&w.subscription, connection.CountOnly, connectedWatcher{w})
	default:
		h.startPolling(&w.subscription, h.alignPeriod(interval))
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

// startPolling adds a subscription to its poller, and starts the pollers if need be. The caller has the lock.
func (h *Hub) startPolling(s *subscription, period time.Duration) {
	h.pollerOf(s.question.Window).add(s, period)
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
	h.refreshConnected(ctx)
	h.refreshFiltered(ctx)
}

// RefreshViews brings every view up to date now.
func (h *Hub) RefreshViews(ctx context.Context) {
	for _, p := range h.pollers() {
		p.pollNow(ctx, (*subscription).isView)
	}
	h.refreshConnected(ctx)
	h.refreshFiltered(ctx)
}

func (h *Hub) refreshConnected(ctx context.Context) {
	if !h.followers.isEmpty() {
		h.config.Connected.Refresh(ctx)
	}
}

// Close ends every view, stream and watcher. Calling it twice is harmless.
func (h *Hub) Close() {
	h.mu.Lock()
	h.closed = true
	if h.stop != nil {
		h.stop()
	}
	for _, c := range h.checkers {
		c.stop()
	}
	h.mu.Unlock()

	h.running.Wait()
	h.config.Buffer.Listen(nil)
	all := slices.Concat(h.recent.subscriptions(), h.history.subscriptions())
	for _, s := range h.followers.appendTo(all) {
		s.receiver.end(fault.ErrClosed)
	}
}
