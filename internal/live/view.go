package live

import (
	"errors"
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

// View is the users of a sliding window, in memory. All who ask for the same
// term share one. It is safe for concurrent use, and reading it takes no lock.
//
// This process's marks add users at once. Polls add those of other processes,
// and only polls remove users or tell the streams of a change.
type View struct {
	subscription *subscription
	small        *userSet[uint32]
	names        *userSet[nameKey]
	// latestPoll is the last poll to have begun. Each mark records it, so that
	// a poll which began before the mark cannot remove the user.
	latestPoll atomic.Pointer[pollStart]
	status     atomic.Pointer[viewStatus]

	// handles counts the callers who have the view open. The hub's lock guards it.
	handles int

	// Only the running poll uses these two.
	grace        gracePeriod
	lastGoodPoll time.Time // when that began, by the machine's clock

	// mu is held while users are announced or removed, so that a snapshot falls between two changes.
	mu        sync.Mutex
	announced int // how many users the streams have been told of
	feed      feed
}

// viewStatus is what the last good poll said, and why the latest failed, if it did.
type viewStatus struct {
	asOf     time.Time // zero until the first good poll
	coverage query.Coverage
	err      error
	// ended is set if no later poll will change the view.
	ended bool
}

func newView(term query.Term, period time.Duration) *View {
	v := &View{
		small:        newUserSet(decimal),
		names:        newUserSet(nameKey.String),
		lastGoodPoll: time.Now(),
	}
	v.subscription = newSubscription(query.Question{Term: term, Members: &query.Members{}}, v)
	v.subscription.period = period
	v.latestPoll.Store(&pollStart{began: uint32(v.lastGoodPoll.Unix())})
	v.status.Store(&viewStatus{
		err: fault.New(fault.ErrUnavailable, "the live view has not been loaded yet: wait until it is ready"),
	})
	return v
}

// Has reports whether the user is in the view, and why that may be out of date.
func (v *View) Has(id string) (bool, error) {
	if small, ok := ident.Small(id); ok {
		return v.small.has(small), v.status.Load().err
	}
	key := keyOf(id)
	if v.names.has(key) {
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
		return v.small.has(uint32(id)), v.status.Load().err
	}
	return v.names.has(nameKey{packed: ident.PackInt(id)}), v.status.Load().err
}

// Count returns the number of users as Has sees them.
func (v *View) Count() (query.Count, error) {
	status := v.status.Load()
	return query.Count{Users: v.size(), AsOf: status.asOf, Coverage: status.coverage}, status.err
}

// Ready is closed once the first poll has ended, well or not.
func (v *View) Ready() <-chan struct{} { return v.subscription.ready }

func (v *View) term() query.Term { return v.subscription.question.Term }
func (v *View) size() int        { return v.small.states.size() + v.names.states.size() }
func (v *View) hasEnded() bool   { return v.status.Load().ended }

// mark adds a user whom this process has just marked, unless the mark's minute has left the window.
func (v *View) mark(m buffer.Heard, now func() time.Time) {
	if v.hasEnded() {
		return
	}
	if m.IsEarlier && m.Minute < calendar.MinuteOf(now().Add(-v.term().Window.Length())) {
		return
	}
	if m.Name == "" {
		v.small.mark(m.Small, m.Minute, *v.latestPoll.Load())
	} else {
		v.names.mark(keyOf(m.Name), m.Minute, *v.latestPoll.Load())
	}
}

// beginPoll must be called before the poll copies the buffer.
func (v *View) beginPoll() {
	v.latestPoll.Store(&pollStart{number: v.latestPoll.Load().number + 1, began: uint32(time.Now().Unix())})
}

func (v *View) receive(result query.PollResult, erases eraseCheck) {
	switch err := result.Err; {
	case err == nil:
		v.update(result, erases)
	case errors.Is(err, fault.ErrLimitExceeded), errors.Is(err, fault.ErrBadWindow), errors.Is(err, fault.ErrTooOld):
		v.end(err) // asking again would not help
	default:
		v.reportFailure(err)
	}
}

// update applies a good poll, and tells the streams what has changed.
func (v *View) update(result query.PollResult, erases eraseCheck) {
	poll := *v.latestPoll.Load()
	delta := result.Delta
	before := v.status.Load()
	isFirst := before.asOf.IsZero()
	afterOutage := before.err != nil && !isFirst

	joiningSmall := v.small.applyPoll(delta.Removed.Small, delta.Added.Small, poll)
	joiningNames := v.names.applyPoll(keysOf(delta.Removed.Names), keysOf(delta.Added.Names), poll)

	if afterOutage || delta.LostWrites || v.hasLostUsers(result, poll, erases) {
		v.grace.extend(result.AsOf)
	}
	inGrace := v.grace.advance(result.AsOf, v.subscription.period)
	leavingSmall := v.small.leaving(inGrace, erases)
	leavingNames := v.names.leaving(inGrace, erases)
	v.lastGoodPoll = time.Unix(int64(poll.began), 0)

	// The steps above may read Redis, so the lock is taken only now.
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.hasEnded() {
		return
	}
	var change eventChange
	change.left = idsOf(v.small.remove(leavingSmall, poll), v.names.remove(leavingNames, poll))
	change.joined = idsOf(v.small.announce(joiningSmall), v.names.announce(joiningNames))
	v.announced += change.joined.Len() - change.left.Len()
	change.count = v.announced
	status := &viewStatus{asOf: result.AsOf, coverage: result.Coverage}
	v.status.Store(status)
	hasChanged := change.joined.Len()+change.left.Len() > 0
	if isFirst || hasChanged || afterOutage || !slices.Equal(before.coverage.Warnings, result.Warnings) {
		v.feed.publish([]eventChange{change}, status)
	}
}

// hasLostUsers reports whether the poll lacks a user who has neither expired nor been erased.
// Redis has then lost marks, though no receipt or journal may have shown it yet.
func (v *View) hasLostUsers(result query.PollResult, poll pollStart, erases eraseCheck) bool {
	unexpired := result.Delta.Unexpired
	from := result.From.Unix()
	return v.small.hasLostUsers(unexpired.Small, poll, from, erases) ||
		v.names.hasLostUsers(keysOf(unexpired.Names), poll, from, erases)
}

// reportFailure records that a poll has failed. The streams hear of only the first in a row.
func (v *View) reportFailure(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	isFirstFailure := v.status.Load().err == nil
	v.setError(err, false)
	if isFirstFailure {
		v.feed.fail(err)
	}
}

// setError keeps what the last good poll said. The error that ended a view is never replaced.
func (v *View) setError(err error, ends bool) {
	status := *v.status.Load()
	if status.ended {
		return
	}
	status.err = err
	status.ended = ends
	v.status.Store(&status)
}

// end frees the users, and stops the polls and the streams.
func (v *View) end(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setError(err, true)
	v.subscription.cancel()
	v.small.states.clear()
	v.names.states.clear()
	v.feed.end(err)
}

func (v *View) currentStatus() *viewStatus { return v.status.Load() }

// eachAnnounced visits the users whom the streams know of. It needs no lock, and may see a part of a poll's changes.
func (v *View) eachAnnounced(visit func(event string, small []uint32, names []nameKey)) {
	visit("", v.small.announced(), v.names.announced())
}

// announcedIn returns the events in which the streams know of the user. The caller has the lock.
func (v *View) announcedIn(id string) (events []string) {
	var state userState
	if small, ok := ident.Small(id); ok {
		state, _ = v.small.states.load(small)
	} else {
		state, _ = v.names.states.load(keyOf(id))
	}
	if !state.announced {
		return nil
	}
	return []string{""}
}

const (
	// graceLength is time for every process to deliver its pending marks, and to send again what Redis has lost.
	graceLength = 10 * time.Second
	// longestGrace lets users leave even while one fault follows another. It counts only time in which Redis answers.
	longestGrace = 3 * graceLength
)

// gracePeriod is the time after a fault in which absent users stay in a view, since their marks
// may be on the way. Erased users leave all the same. The zero value is no grace period.
type gracePeriod struct {
	until    time.Time
	lastPoll time.Time
	spent    time.Duration
}

func (g *gracePeriod) extend(now time.Time) { g.until = now.Add(graceLength) }

// advance counts a good poll, and reports whether the grace period goes on. A gap longer
// than the period between polls was an outage, and counts as only one period.
func (g *gracePeriod) advance(now time.Time, period time.Duration) bool {
	if !g.lastPoll.IsZero() {
		g.spent += min(now.Sub(g.lastPoll).Abs(), period)
	}
	g.lastPoll = now
	if now.Before(g.until) && g.spent < longestGrace {
		return true
	}
	*g = gracePeriod{}
	return false
}
