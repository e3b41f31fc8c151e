package failuretest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

// This file has the plain maps that a chat is judged by. Both models go in rounds:
// what a fault excuses lasts only until the next quiet point, at which everything must be exact.

// member is a user in a room.
type member struct{ room, user string }

func (m member) String() string { return m.user + " in " + m.room }

// holding is a member whom a process or a gateway has.
type holding struct {
	member
	holder string
}

// memberModel knows who is connected, and whom a view may show joining or leaving. It is safe for concurrent use.
type memberModel struct {
	mu   sync.Mutex
	held map[holding]bool
	// The rest is about this round. A steady holding has lasted since the round began, in a holder that has kept its lease.
	steady            map[holding]bool
	present, released map[member]bool
}

func newMemberModel() *memberModel {
	m := &memberModel{held: map[holding]bool{}}
	m.beginRound()
	return m
}

func (m *memberModel) beginRound() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steady = maps.Clone(m.held)
	m.present, m.released = map[member]bool{}, map[member]bool{}
	for h := range m.held {
		m.present[h.member] = true
	}
}

func (m *memberModel) hold(h holding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held[h], m.present[h.member] = true, true
}

// excuse lets the members of some holdings leave, unless another holder has them. They are to come back.
func (m *memberModel) excuse(matches func(holding) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for h := range m.held {
		if matches(h) {
			delete(m.steady, h)
			m.released[h.member] = true
		}
	}
}

// release ends some holdings.
func (m *memberModel) release(matches func(holding) bool) {
	m.excuse(matches)
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.held, func(h holding, _ bool) bool { return matches(h) })
}

// ban says that some users have been erased, and that no earlier join of theirs is still on its way to a view.
func (m *memberModel) ban(users ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.present, func(who member, _ bool) bool { return slices.Contains(users, who.user) })
}

// users returns who is connected in a room, or in any that a pattern matches.
func (m *memberModel) users(selector string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	users := map[string]bool{}
	for h := range m.held {
		if testkit.Selects(selector, h.room) {
			users[h.user] = true
		}
	}
	return slices.Sorted(maps.Keys(users))
}

// checkLeave says why a view of a room or a pattern must not show a user leaving, or returns nil.
func (m *memberModel) checkLeave(selector, user string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for h := range m.steady {
		if h.user == user && testkit.Selects(selector, h.room) {
			return fmt.Errorf("%s has had %v all along", h.holder, h.member)
		}
	}
	if !hasUser(m.released, selector, user) {
		return errors.New("no holder has let them go in this round")
	}
	return nil
}

// checkJoin is checkLeave for a join.
func (m *memberModel) checkJoin(selector, user string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !hasUser(m.present, selector, user) {
		return errors.New("no holder has had them in this round, or they have been erased")
	}
	return nil
}

func hasUser(members map[member]bool, selector, user string) bool {
	for who := range members {
		if who.user == user && testkit.Selects(selector, who.room) {
			return true
		}
	}
	return false
}

// visit is an arrival: a user and the minute, in seconds since 1970.
type visit struct {
	user   string
	minute int64
}

// handling is who has handled a visit, and in which round.
type handling struct {
	process string
	round   int
}

// arrivalModel knows which arrivals are due, and which may come again. It is safe for concurrent use.
type arrivalModel struct {
	mu         sync.Mutex
	lastMarked map[string]time.Time
	due        map[visit]bool
	handled    map[visit]handling
	round      int
	// unsure has the processes whose acknowledgements of this round may be lost.
	unsure map[string]bool
	// forgotten has the users from before Redis was emptied, of whom nothing is promised.
	forgotten, erased map[string]bool
	repeats           int
}

func newArrivalModel() *arrivalModel {
	return &arrivalModel{
		lastMarked: map[string]time.Time{}, due: map[visit]bool{}, handled: map[visit]handling{},
		unsure: map[string]bool{}, forgotten: map[string]bool{}, erased: map[string]bool{},
	}
}

func (m *arrivalModel) beginRound() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.round++
	clear(m.unsure)
}

// mark is called before the mark is made. Minutes do not go back.
func (m *arrivalModel) mark(user string, minute time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if minute.Sub(m.lastMarked[user]) > arrivalGap {
		m.due[visit{user, minute.Unix()}] = true
	}
	m.lastMarked[user] = minute
}

func (m *arrivalModel) doubt(process string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsure[process] = true
}

func (m *arrivalModel) forgetEverybody() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for user := range m.lastMarked {
		m.forgotten[user] = true
	}
}

// erase is called once the erase has returned.
func (m *arrivalModel) erase(users ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, user := range users {
		m.erased[user] = true
	}
}

// errRepeated is the one complaint about an arrival that a stalled machine can cause, since a lease then runs out.
var errRepeated = errors.New("it was acknowledged")

// deliver says why a process must not be given an arrival, or returns nil. It notes the arrival as handled if it succeeds.
func (m *arrivalModel) deliver(process string, arrival aggregator.Arrival, succeeds bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := visit{arrival.ID, arrival.At.Unix()}
	earlier, isRepeat := m.handled[v]
	if succeeds {
		m.handled[v] = handling{process, m.round}
	}
	switch {
	case m.erased[v.user]:
		return errors.New("the user has been erased")
	case m.forgotten[v.user]:
		return nil
	case !m.due[v]:
		return fmt.Errorf("it is no arrival; the user was last marked at %v", m.lastMarked[v.user])
	case isRepeat && (earlier.round != m.round || !m.unsure[earlier.process]):
		return fmt.Errorf("%w by %s in round %d", errRepeated, earlier.process, earlier.round)
	case isRepeat:
		m.repeats++
	}
	return nil
}

// checkAllHandled names an arrival that is still due, or returns nil.
func (m *arrivalModel) checkAllHandled() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for v := range m.due {
		if _, isHandled := m.handled[v]; !isHandled && !m.erased[v.user] {
			return fmt.Errorf("the arrival of %s at %v has not been handled", v.user, time.Unix(v.minute, 0).UTC())
		}
	}
	return nil
}

func (m *arrivalModel) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Sprintf("%d arrivals, %d of them handled again after a fault", len(m.handled), m.repeats)
}
