package live

import (
	"errors"
	"slices"
	"strconv"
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
type View struct {
	*subscription
	small *userSet[uint32]
	names *userSet[nameKey]
	// latestPoll is the last to have begun. A mark notes it, so that none which began earlier can remove its user.
	latestPoll atomic.Pointer[pollStart]
	status     atomic.Pointer[viewStatus]

	// These are the poll's.
	grace    gracePeriod
	lastGood time.Time // when that poll began, by the machine's clock

	// mu is held while users are announced or dismissed, so that a snapshot falls between two changes.
	mu        sync.Mutex
	announced int
	snapshot  *notice // of the announced users, or nil until somebody needs it
	queues    map[*noticeQueue]struct{}
}

// viewStatus is what the last good poll said, and why the latest failed, if it did.
type viewStatus struct {
	asOf time.Time
	query.Coverage
	err error
	// ended is set if no later poll will change it.
	ended bool
}

func newView(term query.Term) *View {
	v := &View{small: newUserSet(decimal), names: newUserSet(nameKey.String), queues: map[*noticeQueue]struct{}{}, lastGood: time.Now()}
	v.latestPoll.Store(&pollStart{began: uint32(v.lastGood.Unix())})
	v.subscription = newSubscription(query.Task{Term: term, Roster: &query.Members{}}, v)
	v.status.Store(&viewStatus{err: fault.New(fault.ErrUnavailable, "the live view has not been loaded yet: wait until it is ready")})
	return v
}

func decimal(id uint32) string { return strconv.FormatUint(uint64(id), 10) }

// Has reports whether the user is in the view, and why that may be out of date.
func (v *View) Has(id string) (bool, error) {
	if small, ok := ident.Small(id); ok {
		return v.small.has(small), v.status.Load().err
	} else if key := keyOf(id); v.names.has(key) {
		return true, v.status.Load().err
	} else if key.packed.First != 0 { // so it is valid
		return false, v.status.Load().err
	} else if err := ident.Check(id); err != nil {
		return false, err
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

// hasSince is Has without the users who are only held.
func (v *View) hasSince(id string, from time.Time) bool {
	if small, ok := ident.Small(id); ok {
		return v.small.hasSince(small, from.Unix())
	}
	return v.names.hasSince(keyOf(id), from.Unix())
}

// Count returns the number of users as Has sees them.
func (v *View) Count() (query.Count, error) {
	s := v.status.Load()
	return query.Count{Users: v.size(), AsOf: s.asOf, Coverage: s.Coverage}, s.err
}

func (v *View) size() int { return v.small.states.size() + v.names.states.size() }

// Ready is closed once the first poll has ended, well or not.
func (v *View) Ready() <-chan struct{} { return v.ready }

func (v *View) mark(m buffer.Heard, now func() time.Time) {
	switch {
	case v.status.Load().ended:
	case m.IsEarlier && m.Minute < calendar.MinuteOf(now().Add(-v.task.Window.Length())):
	case m.Name == "":
		v.small.mark(m.Small, m.Minute, *v.latestPoll.Load())
	default:
		v.names.mark(keyOf(m.Name), m.Minute, *v.latestPoll.Load())
	}
}

func (v *View) begin() {
	v.latestPoll.Store(&pollStart{number: v.latestPoll.Load().number + 1, began: uint32(time.Now().Unix())})
}

func (v *View) receive(outcome query.Outcome, round *eraseCheck) {
	switch err := outcome.Err; {
	case err == nil:
		v.update(outcome, round)
	case errors.Is(err, fault.ErrLimitExceeded), errors.Is(err, fault.ErrBadWindow), errors.Is(err, fault.ErrTooOld):
		v.end(err)
	default:
		v.mu.Lock()
		defer v.mu.Unlock()
		before := v.status.Load()
		if v.fail(err, false); before.err == nil {
			v.publish(&notice{trouble: err})
		}
	}
}

func (v *View) update(outcome query.Outcome, round *eraseCheck) {
	poll, delta, before := *v.latestPoll.Load(), outcome.Delta, v.status.Load()
	smalls := v.small.applyPoll(delta.Removed.Small, delta.Added.Small, poll)
	names := v.names.applyPoll(mapped(delta.Removed.Names, keyOf), mapped(delta.Added.Names, keyOf), poll)
	wasCutOff, from := before.err != nil && !before.asOf.IsZero(), outcome.From.Unix()
	if wasCutOff || delta.Setback || v.small.hasMissing(delta.Unexpired.Small, poll, from, round) || v.names.hasMissing(mapped(delta.Unexpired.Names, keyOf), poll, from, round) {
		v.grace.extend(outcome.AsOf)
	}
	holds := v.grace.lasts(outcome.AsOf, time.Duration(v.period.Load()))
	leavingSmalls, leavingNames := v.small.leaving(holds, round), v.names.leaving(holds, round)
	v.lastGood = time.Unix(int64(poll.began), 0)

	v.mu.Lock()
	defer v.mu.Unlock()
	if v.status.Load().ended {
		return
	}
	n := &notice{viewStatus: viewStatus{asOf: outcome.AsOf, Coverage: outcome.Coverage}}
	n.left = query.IDs{Small: v.small.remove(leavingSmalls, poll), Names: mapped(v.names.remove(leavingNames, poll), nameKey.String)}
	n.joined = query.IDs{Small: v.small.announce(smalls), Names: mapped(v.names.announce(names), nameKey.String)}
	v.announced += n.joined.Len() - n.left.Len()
	n.count = v.announced
	v.status.Store(new(n.viewStatus))
	if n.size() > 0 {
		v.snapshot = nil
	}
	switch {
	case before.asOf.IsZero():
		v.publishSnapshot()
	case n.size() > 0 || wasCutOff || !slices.Equal(before.Warnings, n.Warnings):
		v.publish(n)
	}
}

func (v *View) fail(err error, ended bool) {
	if failed := *v.status.Load(); !failed.ended {
		failed.err, failed.ended = err, ended
		v.status.Store(&failed)
	}
}

// end frees the users, and stops the polls and the streams.
func (v *View) end(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.fail(err, true)
	v.cancel()
	v.small.states.clear()
	v.names.states.clear()
	v.snapshot = nil
	for s := range v.queues {
		s.end(err)
	}
}

const (
	// graceLength is time for every process to deliver its pending marks, and to send again what Redis has lost.
	graceLength = 10 * time.Second
	// longestGrace lets users leave even while one fault follows another. It counts only time in which Redis answers.
	longestGrace = 3 * graceLength
)

// gracePeriod is a time in which absent users stay in a view, since their marks may be on the way.
type gracePeriod struct {
	until    time.Time
	lastPoll time.Time
	spent    time.Duration
}

func (h *gracePeriod) extend(now time.Time) { h.until = now.Add(graceLength) }

// lasts takes in a good poll, one of those that come every period, and ends the hold if its time has come.
func (h *gracePeriod) lasts(now time.Time, period time.Duration) bool {
	if !h.lastPoll.IsZero() {
		h.spent += min(now.Sub(h.lastPoll).Abs(), period)
	}
	if h.lastPoll = now; !now.Before(h.until) || h.spent >= longestGrace {
		*h = gracePeriod{}
	}
	return !h.until.IsZero()
}
