package presence

import (
	"slices"
	"sync"

	"github.com/puzpuzpuz/xsync/v4"
)

// members is a view's users of one kind of ID. Anybody may look one up without
// a lock, marks add to it at any time, and all other methods are the poll's.
type members[ID comparable] struct {
	states *xsync.Map[ID, member]

	mu      sync.Mutex
	arrived []ID // and have not been announced
	// absent is the users whom the last poll did not find, and who have not left yet.
	absent []ID
}

type member struct {
	// This process last marked the user after poll markedAfter began, and its latest mark is of minute marked.
	markedAfter uint32
	marked      uint32
	polled      bool // the last poll found the user
	announced   bool // as joined
}

// isNewerThan reports whether a poll cannot know of the user's last mark.
func (m member) isNewerThan(poll uint32) bool { return m.markedAfter >= poll }

func newMembers[ID comparable]() *members[ID] {
	return &members[ID]{states: xsync.NewMap[ID, member]()}
}

func (m *members[ID]) has(id ID) bool {
	_, found := m.states.Load(id)
	return found
}

// change adds the user if need be.
func (m *members[ID]) change(id ID, change func(*member)) {
	isNew := false
	m.states.Compute(id, func(state member, found bool) (member, xsync.ComputeOp) {
		before := state
		if change(&state); found && state == before {
			return state, xsync.CancelOp
		}
		isNew = !found
		return state, xsync.UpdateOp
	})
	if isNew {
		m.queue(id)
	}
}

func (m *members[ID]) queue(ids ...ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.arrived = append(m.arrived, ids...)
}

func (m *members[ID]) mark(id ID, minute int64, poll uint32) {
	m.change(id, func(state *member) { state.markedAfter, state.marked = poll, max(state.marked, uint32(minute/60)) })
}

// absorb takes in what a poll has found, and returns who can be announced unless they leave.
func (m *members[ID]) absorb(removed, added []ID, poll uint32) (arrived []ID) {
	for _, id := range removed {
		m.change(id, func(state *member) { state.polled = false })
	}
	for _, id := range added {
		m.change(id, func(state *member) { state.polled = true })
	}
	m.mu.Lock()
	arrived, m.arrived = m.arrived, nil
	m.mu.Unlock()
	var later []ID
	arrived = slices.DeleteFunc(arrived, func(id ID) bool {
		switch state, _ := m.states.Load(id); {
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
		state, found := m.states.Load(id)
		return !found || state.polled
	})
	return arrived
}

// hasMissing reports whether the poll lacks a mark that this process has made since a minute, and not for an erase.
func (m *members[ID]) hasMissing(poll uint32, since int64, isErased func(ID) bool) bool {
	return slices.ContainsFunc(m.absent, func(id ID) bool {
		state, _ := m.states.Load(id)
		return !state.isNewerThan(poll) && int64(state.marked)*60 >= since && !isErased(id)
	})
}

// leaving returns the absent users who may go.
func (m *members[ID]) leaving(mayGo func(ID) bool) []ID {
	return slices.DeleteFunc(slices.Clone(m.absent), func(id ID) bool { return !mayGo(id) })
}

// dismiss removes the users unless they have just been marked, and returns those who had been announced.
func (m *members[ID]) dismiss(ids []ID, poll uint32) (left []ID) {
	for _, id := range ids {
		m.states.Compute(id, func(state member, found bool) (member, xsync.ComputeOp) {
			if !found || state.isNewerThan(poll) {
				return state, xsync.CancelOp
			} else if state.announced {
				left = append(left, id)
			}
			return state, xsync.DeleteOp
		})
	}
	m.absent = slices.Clone(slices.DeleteFunc(m.absent, func(id ID) bool { return !m.has(id) })) // or a minute's leavers would stay in memory
	return left
}

// announce returns those of the users who are still there and new to consumers.
func (m *members[ID]) announce(ids []ID) (joined []ID) {
	return slices.DeleteFunc(ids, func(id ID) (isOld bool) {
		m.states.Compute(id, func(state member, found bool) (member, xsync.ComputeOp) {
			if isOld = !found || state.announced; isOld {
				return state, xsync.CancelOp
			}
			state.announced = true
			return state, xsync.UpdateOp
		})
		return isOld
	})
}

func (m *members[ID]) announced() (ids []ID) {
	for id, state := range m.states.All() {
		if state.announced {
			ids = append(ids, id)
		}
	}
	return ids
}
