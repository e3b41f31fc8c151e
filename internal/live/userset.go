package live

import (
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

// userSet is a view's users of one kind of ID. Anybody may look one up without
// a lock, marks add to it at any time, and all other methods are the poll's.
type userSet[ID comparable] struct {
	states *userTable[ID]
	text   func(ID) string

	mu      sync.Mutex
	arrived []ID // and have not been announced
	// absent is the users whom the last poll did not find, and who have not left yet.
	absent []ID
}

type userState struct {
	// This process last marked the user after poll markedAfter began, and its latest mark is of minute marked.
	markedAfter uint32
	marked      uint32
	// arrived is no later than the user came, in Unix seconds. An erase before that does not explain an absence.
	arrived   uint32
	polled    bool // the last poll found the user
	announced bool // as joined
}

// isNewerThan reports whether a poll cannot know of the user's last mark.
func (m userState) isNewerThan(poll pollStart) bool { return m.markedAfter >= poll.number }

func (m userState) wasMarkedSince(from int64) bool { return int64(m.marked)*60 >= from }

// pollStart is a poll's number, and when it began in Unix seconds of the machine's clock.
type pollStart struct{ number, began uint32 }

func newUserSet[ID comparable](text func(ID) string) *userSet[ID] {
	return &userSet[ID]{states: newUserTable[ID](), text: text}
}

func (m *userSet[ID]) has(id ID) bool { return m.states.has(id) }

// hasSince is has without those who are only held. It takes the window's start.
func (m *userSet[ID]) hasSince(id ID, from int64) bool {
	state, _ := m.states.load(id)
	return state.polled || state.wasMarkedSince(from)
}

// change adds the user if need be.
func (m *userSet[ID]) change(id ID, at pollStart, change func(userState) userState) {
	isNew := false
	m.states.update(id, func(state userState, found bool) (userState, bool) {
		if isNew = !found; isNew {
			state.arrived = at.began
		}
		return change(state), true
	})
	if isNew {
		m.queue(id)
	}
}

func (m *userSet[ID]) queue(ids ...ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.arrived = append(m.arrived, ids...)
}

func (m *userSet[ID]) mark(id ID, minute int64, poll pollStart) {
	m.change(id, poll, func(state userState) userState {
		state.markedAfter, state.marked = poll.number, max(state.marked, uint32(minute/60))
		return state
	})
}

// applyPoll takes in what a poll has found, and returns who can be announced unless they leave.
func (m *userSet[ID]) applyPoll(removed, added []ID, poll pollStart) (arrived []ID) {
	for _, id := range removed {
		m.change(id, poll, func(state userState) userState { state.polled = false; return state })
	}
	for _, id := range added {
		m.change(id, poll, func(state userState) userState { state.polled = true; return state })
	}
	m.mu.Lock()
	arrived, m.arrived = m.arrived, nil
	m.mu.Unlock()
	var later []ID
	arrived = slices.DeleteFunc(arrived, func(id ID) bool {
		switch state, _ := m.states.load(id); {
		case state.polled:
		case state.isNewerThan(poll):
			later = append(later, id)
			return true
		default:
			m.absent = append(m.absent, id)
		}
		return false
	})
	m.queue(later...)
	m.absent = slices.DeleteFunc(append(m.absent, removed...), func(id ID) bool {
		state, found := m.states.load(id)
		return !found || state.polled
	})
	return arrived
}

// hasMissing reports whether the poll lacks somebody, and not for an erase, who is
// unexpired or whom this process has marked since the window's start.
func (m *userSet[ID]) hasMissing(unexpired []ID, poll pollStart, from int64, r *eraseCheck) bool {
	return slices.ContainsFunc(unexpired, func(id ID) bool {
		state, found := m.states.load(id)
		return found && !state.polled && !m.isErased(id, r)
	}) || slices.ContainsFunc(m.absent, func(id ID) bool {
		state, _ := m.states.load(id)
		return !state.isNewerThan(poll) && state.wasMarkedSince(from) && !m.isErased(id, r)
	})
}

func (m *userSet[ID]) isErased(id ID, r *eraseCheck) bool {
	state, _ := m.states.load(id)
	return r.isErased(m.text(id), time.Unix(int64(state.arrived), 0))
}

// leaving returns the absent users who may go, which during a hold is only the erased.
func (m *userSet[ID]) leaving(holds bool, r *eraseCheck) []ID {
	return slices.DeleteFunc(slices.Clone(m.absent), func(id ID) bool { return holds && !m.isErased(id, r) })
}

// remove removes the users unless they have just been marked, and returns those who had been announced.
func (m *userSet[ID]) remove(ids []ID, poll pollStart) (left []ID) {
	for _, id := range ids {
		m.states.update(id, func(state userState, found bool) (userState, bool) {
			if !found || state.isNewerThan(poll) {
				return state, found
			} else if state.announced {
				left = append(left, id)
			}
			return state, false
		})
	}
	m.absent = slices.Clone(slices.DeleteFunc(m.absent, func(id ID) bool { return !m.has(id) })) // or a minute's leavers would stay in memory
	return left
}

// announce returns those of the users who are still there and new to consumers.
func (m *userSet[ID]) announce(ids []ID) (joined []ID) {
	return slices.DeleteFunc(ids, func(id ID) (isOld bool) {
		m.states.update(id, func(state userState, found bool) (userState, bool) {
			isOld, state.announced = !found || state.announced, true
			return state, found
		})
		return isOld
	})
}

func (m *userSet[ID]) announced() []ID {
	return m.states.where(func(state userState) bool { return state.announced })
}

// nameKey is an ID that is not small. UUIDs and integers lie in it whole, so a look-up follows no pointer.
type nameKey struct {
	packed ident.Packed
	text   string // of any other
}

func keyOf(id string) nameKey {
	if packed, fits := ident.Pack(id); fits {
		return nameKey{packed: packed}
	}
	return nameKey{text: id}
}

func (n nameKey) String() string {
	if n.text != "" {
		return n.text
	}
	return n.packed.String()
}

func mapped[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, one := range all {
		converted[i] = convert(one)
	}
	return converted
}
