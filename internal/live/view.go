package live

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// View is the users of a sliding window, or those who are connected, in memory. All who ask
// for the same term share one. It is safe for concurrent use, and reading it takes no lock.
//
// This process's marks and connections add users at once. Updates, which are polled or pushed,
// add those of other processes, and only they remove users or tell the streams of a change.
//
// A view by event keeps the users of each of a pattern's events apart. It serves streams alone,
// so only updates change it, and Has and Count find nobody in it.
type View struct {
	hub          *Hub
	subscription subscription
	byEvent      bool
	// link is nil unless the view has a filter. Only its checker changes such a view.
	link *baseLink
	// all has the users, unless the view is by event.
	all    eventUsers
	status atomic.Pointer[viewStatus]

	// handles counts the callers who have the view open. The hub's lock guards it.
	handles int

	// Only the running poll uses these three.
	grace        gracePeriod
	lastGoodPoll time.Time // when that began, by the machine's clock
	// unsettled lists the events that the next poll must look at even if they have not changed.
	unsettled []string

	// mu is held while users are announced or removed, so that a snapshot falls between two changes.
	mu sync.Mutex
	// announced is how many users the streams have been told of, in all events.
	announced int
	// events has the events with users, in a view by event.
	events map[string]*eventUsers
	// index is nil until a stream asks such a view about single users.
	index     *userIndex
	indexOnce sync.Once
	feed      feed
	// filtered has the views whose base this is.
	filtered []*View
}

// viewStatus is what the last good update said, and why the latest failed, if it did.
// It never changes, so views may share one.
type viewStatus struct {
	asOf     time.Time // zero until the first good update
	coverage query.Coverage
	err      error
	// ended is set if no later update will change the view.
	ended bool
}

var notLoaded = &viewStatus{
	err: fault.New(fault.ErrUnavailable, "the live view has not been loaded yet: wait until it is ready"),
}

func newView(h *Hub, key viewKey) *View {
	v := &View{hub: h, byEvent: key.byEvent, lastGoodPoll: time.Now()}
	v.subscription.init(query.Question{FilteredTerm: key.term, Members: &query.Members{ByEvent: key.byEvent}}, v)
	v.status.Store(notLoaded)
	return v
}

// Has reports whether the user is in the view, and why that may be out of date.
func (v *View) Has(id string) (bool, error) {
	if small, ok := ident.Small(id); ok {
		return v.all.small.has(small), v.status.Load().err
	}
	key := keyOf(id)
	if v.all.names.has(key) {
		return true, v.status.Load().err
	}
	// Checking an ID takes longer than looking it up, and one that can be packed is valid.
	if !key.isPacked() {
		if err := ident.Check(id); err != nil {
			return false, err
		}
	}
	return false, v.status.Load().err
}

// HasInt is Has for an integer.
func (v *View) HasInt(id int64) (bool, error) {
	if uint64(id) < ident.SmallLimit {
		return v.all.small.has(uint32(id)), v.status.Load().err
	}
	return v.all.names.has(nameKey{packed: ident.PackInt(id)}), v.status.Load().err
}

// Count returns the number of users as Has sees them.
func (v *View) Count() (query.Count, error) {
	status := v.currentStatus()
	return query.Count{Users: v.all.size(), AsOf: status.asOf, Coverage: status.coverage}, status.err
}

// Ready is closed once the first update has ended, well or not.
func (v *View) Ready() <-chan struct{} { return v.subscription.ready }

func (v *View) term() query.FilteredTerm { return v.subscription.question.FilteredTerm }
func (v *View) key() viewKey             { return viewKey{term: v.term(), byEvent: v.byEvent} }
func (v *View) hasEnded() bool           { return v.status.Load().ended }

// currentStatus is the status as of now. That is later than the last push, which comes only with a change.
func (v *View) currentStatus() *viewStatus {
	status := v.status.Load()
	if status.err != nil || v.link != nil || !v.term().Window.IsConnected() {
		return status
	}
	asOf := v.hub.config.Connected.AsOf()
	return &viewStatus{asOf: asOf, coverage: connectedAt(asOf)}
}

// announcedUsers returns how much of the process's room for users the view takes.
func (v *View) announcedUsers() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.announced
}

// eachAnnounced visits the users whom the streams know of, by event. It may run beside an update,
// of which it then sees some part. The caller does not hold the lock.
func (v *View) eachAnnounced(visit func(event string, small []uint32, names []nameKey)) {
	all := []*eventUsers{&v.all}
	if v.byEvent {
		v.mu.Lock()
		all = slices.Collect(maps.Values(v.events))
		v.mu.Unlock()
	}
	for _, users := range all {
		small, names := users.small.announced(), users.names.announced()
		if len(small)+len(names) > 0 {
			visit(users.event, small, names)
		}
	}
}

// announcedTest returns a function that reports whether the streams know of a user
// in an event. That takes no lock, and the caller does not hold the lock.
func (v *View) announcedTest(event string) func(id string) bool {
	if !v.byEvent {
		return v.all.isAnnounced
	}
	v.mu.Lock()
	users := v.events[event]
	v.mu.Unlock()
	return func(id string) bool { return users != nil && users.isAnnounced(id) }
}

// announcedIn returns the events in which the streams know of a user.
// The caller holds the lock, and has called needIndex before taking it.
func (v *View) announcedIn(id string) (events []string) {
	if !v.byEvent {
		if v.all.isAnnounced(id) {
			return []string{""}
		}
		return nil
	}
	if v.index == nil { // the view has ended
		return nil
	}
	for _, users := range v.index.eventsOf(id) {
		events = append(events, users.event)
	}
	return events
}

// holds reports whether a minute that has begun is still in the window.
func (v *View) holds(minute int64) bool {
	return minute >= calendar.MinuteOf(v.hub.config.Now().Add(-v.term().Window.Length()))
}

// mayHave reports whether an entry's marks can be in the window. Those for a date need a whole day of it.
func (v *View) mayHave(entry buffer.Entry) bool {
	if entry.Dated {
		const shortestDay = 23 * time.Hour
		return v.term().Window.Length() >= shortestDay
	}
	return v.holds(entry.Minute)
}

// mark adds a user whom this process has just marked, unless the mark's minute has left the window.
func (v *View) mark(m buffer.Heard) {
	if v.byEvent || v.hasEnded() || (m.IsEarlier && !v.holds(m.Minute)) {
		return
	}
	latest := *v.hub.pollerOf(v.term().Window).latest.Load()
	if m.Name == "" {
		v.all.small.mark(m.Small, m.Minute, latest)
	} else {
		v.all.names.mark(keyOf(m.Name), m.Minute, latest)
	}
}

// usersOf returns the users of an event, which may be new. The caller holds the lock.
func (v *View) usersOf(event string) *eventUsers {
	if !v.byEvent {
		return &v.all
	}
	if v.events[event] == nil {
		if v.events == nil {
			v.events = map[string]*eventUsers{}
		}
		v.events[event] = &eventUsers{event: event}
	}
	return v.events[event]
}

func (v *View) receive(result *query.PollResult, poll *finishedPoll) {
	if result.Err != nil {
		v.fail(result.Err)
		return
	}
	before := v.status.Load()
	afterOutage := before.err != nil && !before.asOf.IsZero()
	pending := v.pendingChanges(result.Deltas, poll)
	for i := range pending {
		pending[i].apply(poll.start)
	}

	hasLostUsers := func(change pendingChange) bool { return change.hasLostUsers(poll.start, result.From.Unix()) }
	if afterOutage || result.LostWrites || slices.ContainsFunc(pending, hasLostUsers) {
		v.grace.extend(result.AsOf)
	}
	inGrace := v.grace.advance(result.AsOf, v.hub.config.Interval)
	for i := range pending {
		pending[i].pickLeaving(inGrace)
	}
	v.lastGoodPoll = time.Unix(int64(poll.start.began), 0)

	// The steps above may read Redis, so the lock is taken only now.
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.hasEnded() {
		return
	}
	var changes []eventChange
	v.unsettled = nil
	for i := range pending {
		users := pending[i].users
		changes = v.record(changes, users, pending[i].commit(poll.start))
		if v.byEvent && !users.isSettled() {
			v.unsettled = append(v.unsettled, users.event)
		}
	}
	v.publish(changes, poll.statusOf(result))
}

// pendingChanges returns a change for each event that a poll has found changed, or that has users who may yet leave.
func (v *View) pendingChanges(deltas []query.Delta, poll *finishedPoll) (pending []pendingChange) {
	if !v.byEvent {
		if len(deltas) == 0 && v.all.isSettled() {
			return nil
		}
		change := pendingChange{users: &v.all, removals: poll.removalsOf(v.term().Event)}
		if len(deltas) > 0 {
			change.delta = deltas[0]
		}
		return []pendingChange{change}
	}

	byEvent := make(map[string]query.Delta, len(deltas))
	for _, event := range v.unsettled {
		byEvent[event] = query.Delta{}
	}
	for _, delta := range deltas {
		byEvent[delta.Event] = delta
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.hasEnded() {
		return nil
	}
	pending = make([]pendingChange, 0, len(byEvent))
	for event, delta := range byEvent {
		pending = append(pending, pendingChange{users: v.usersOf(event), delta: delta, removals: poll.removalsOf(event)})
	}
	return pending
}

// record takes note of what has just happened to an event's users, and
// appends it to the changes unless it is nothing. The caller holds the lock.
func (v *View) record(changes []eventChange, users *eventUsers, change eventChange) []eventChange {
	if v.byEvent && users.size() == 0 {
		delete(v.events, users.event)
	}
	if change.joined.Len()+change.left.Len() == 0 {
		return changes
	}
	v.addAnnounced(change.joined.Len() - change.left.Len())
	if v.index != nil {
		v.index.apply(users, change.joined, change.left)
	}
	return append(changes, change)
}

func (v *View) addAnnounced(users int) {
	v.announced += users
	v.hub.users.Add(int64(users))
}

// publish ends a good update, and tells the streams if it has brought any news. The caller holds the lock.
func (v *View) publish(changes []eventChange, status *viewStatus) {
	before := v.status.Swap(status)
	v.tellFiltered(changes) // before the streams may reorder the users
	if len(changes) > 0 || before.err != nil || !slices.Equal(before.coverage.Warnings, status.coverage.Warnings) {
		v.feed.publish(changes, status)
	}
}

// fail records that an update has failed. The streams hear of only the first in a row.
func (v *View) fail(err error) {
	if isFinal(err) {
		v.end(err)
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	isFirstFailure := v.status.Load().err == nil
	v.setError(err, false)
	v.tellFiltered(nil)
	if isFirstFailure {
		v.feed.fail(err)
	}
}

// isFinal reports whether asking again would not help.
func isFinal(err error) bool {
	return errors.Is(err, fault.ErrLimitExceeded) || errors.Is(err, fault.ErrBadWindow) ||
		errors.Is(err, fault.ErrTooOld) || errors.Is(err, fault.ErrClosed)
}

// setError keeps what the last good update said. The error that ended a view is never replaced.
func (v *View) setError(err error, ends bool) {
	status := *v.currentStatus()
	if status.ended {
		return
	}
	status.err = err
	status.ended = ends
	v.status.Store(&status)
}

// end frees the users, and stops the updates and the streams.
func (v *View) end(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setError(err, true)
	v.subscription.cancel()
	v.addAnnounced(-v.announced)
	v.all.clear()
	v.events = nil
	v.index = nil
	v.feed.end(err)
	for _, filtered := range v.filtered {
		filtered.end(err)
	}
}
