package live

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// userSet is a view's users of one kind of ID. Anybody may look one up without a lock,
// and marks add to it at any time. All other methods are for the running poll alone. The zero value is empty.
//
// A user arrives by a mark or a poll, is announced to the streams by a poll, becomes
// absent when a poll does not find them, and is removed unless a grace period is on.
type userSet[ID userID] struct {
	states userTable[ID]
	// absent lists the users whom the last poll did not find, and who have not been removed yet.
	absent []ID

	mu sync.Mutex
	// unannounced lists the users who have arrived since the last poll took the list.
	unannounced []ID
}

// userID is a user as a view stores them.
type userID interface{ uint32 | nameKey }

func textOf[ID userID](id ID) string {
	if small, isSmall := any(id).(uint32); isSmall {
		return decimal(small)
	}
	return any(id).(nameKey).String()
}

// userState is what a view knows of one user.
type userState struct {
	// markedAfter is the number of the last poll that began before this process last marked the user.
	markedAfter uint32
	// marked is the latest minute for which this process has marked the user, in minutes since 1970.
	marked uint32
	// arrived is no later than the user came, in Unix seconds. An erase before that does not explain an absence.
	arrived uint32
	// polled is set if the last poll found the user.
	polled bool
	// announced is set once the streams have been told that the user has joined.
	announced bool
}

// isNewerThan reports whether a poll began too early to know of the user's last mark.
func (s userState) isNewerThan(poll pollStart) bool { return s.markedAfter >= poll.number }

func (s userState) wasMarkedSince(from int64) bool { return int64(s.marked)*60 >= from }

func (s userState) arrivedAt() time.Time { return time.Unix(int64(s.arrived), 0) }

// pollStart is a poll's number, and when it began in Unix seconds of the machine's clock.
type pollStart struct{ number, began uint32 }

func (u *userSet[ID]) has(id ID) bool { return u.states.has(id) }

// isSettled reports whether the set stays as it is after a poll that has found no change.
func (u *userSet[ID]) isSettled() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.absent) == 0 && len(u.unannounced) == 0
}

// set changes a user's state, and adds the user first if need be.
func (u *userSet[ID]) set(id ID, poll pollStart, change func(userState) userState) {
	isNew := false
	u.states.update(id, func(state userState, found bool) (userState, bool) {
		if !found {
			isNew = true
			state.arrived = poll.began
		}
		return change(state), true
	})
	if isNew {
		u.addUnannounced(id)
	}
}

func (u *userSet[ID]) addUnannounced(ids ...ID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unannounced = append(u.unannounced, ids...)
}

func (u *userSet[ID]) takeUnannounced() []ID {
	u.mu.Lock()
	defer u.mu.Unlock()
	ids := u.unannounced
	u.unannounced = nil
	return ids
}

// mark records a mark of this process. The minute is given by its start, in Unix seconds.
func (u *userSet[ID]) mark(id ID, minute int64, latest pollStart) {
	u.set(id, latest, func(state userState) userState {
		state.markedAfter = latest.number
		state.marked = max(state.marked, uint32(minute/60))
		return state
	})
}

func (u *userSet[ID]) setPolled(ids []ID, poll pollStart, polled bool) {
	for _, id := range ids {
		u.set(id, poll, func(state userState) userState {
			state.polled = polled
			return state
		})
	}
}

// applyPoll records whom a poll has found and lost. It returns the new users,
// who are to be announced unless they are removed first.
func (u *userSet[ID]) applyPoll(removed, added []ID, poll pollStart) (joining []ID) {
	u.setPolled(removed, poll, false)
	u.setPolled(added, poll, true)

	var forNextPoll []ID
	arrived := u.takeUnannounced()
	joining = arrived[:0]
	for _, id := range arrived {
		state, _ := u.states.load(id)
		if !state.polled && state.isNewerThan(poll) {
			forNextPoll = append(forNextPoll, id)
			continue
		}
		if !state.polled {
			u.absent = append(u.absent, id)
		}
		joining = append(joining, id)
	}
	u.addUnannounced(forNextPoll...)

	u.absent = append(u.absent, removed...)
	u.absent = slices.DeleteFunc(u.absent, func(id ID) bool {
		state, found := u.states.load(id)
		return !found || state.polled
	})
	return joining
}

// hasLostUsers reports whether the poll lacks a user who should be there and was not removed on purpose:
// one of the unexpired, or one whom this process has marked since the window's start.
func (u *userSet[ID]) hasLostUsers(unexpired []ID, poll pollStart, from int64, removals removalCheck) bool {
	for _, id := range unexpired {
		state, found := u.states.load(id)
		if found && !state.polled && !removals.mayBeRemoved(textOf(id), state.arrivedAt()) {
			return true
		}
	}
	for _, id := range u.absent {
		state, _ := u.states.load(id)
		if !state.isNewerThan(poll) && state.wasMarkedSince(from) && !removals.mayBeRemoved(textOf(id), state.arrivedAt()) {
			return true
		}
	}
	return false
}

// leaving returns the absent users who may go, which in a grace period is only the erased and the refused.
func (u *userSet[ID]) leaving(inGrace bool, removals removalCheck) []ID {
	return slices.DeleteFunc(slices.Clone(u.absent), func(id ID) bool {
		state, _ := u.states.load(id)
		return inGrace && !removals.wasRemoved(textOf(id), state.arrivedAt())
	})
}

// remove takes the users out, unless they have been marked since the poll began.
// It returns those whom the streams know of.
func (u *userSet[ID]) remove(ids []ID, poll pollStart) (left []ID) {
	for _, id := range ids {
		u.states.update(id, func(state userState, found bool) (userState, bool) {
			if !found || state.isNewerThan(poll) {
				return state, found
			}
			if state.announced {
				left = append(left, id)
			}
			return state, false
		})
	}
	stillAbsent := slices.DeleteFunc(u.absent, func(id ID) bool { return !u.has(id) })
	u.absent = slices.Clone(stillAbsent) // frees the room that a whole minute's leavers took
	return left
}

// announce returns those of the users who are still there and new to the streams. It reuses the slice.
func (u *userSet[ID]) announce(ids []ID) (joined []ID) {
	joined = ids[:0]
	for _, id := range ids {
		u.states.update(id, func(state userState, found bool) (userState, bool) {
			if found && !state.announced {
				joined = append(joined, id)
			}
			state.announced = true
			return state, found
		})
	}
	return joined
}

// connect adds a user whom this process has just connected. A later push announces them, or takes them out.
func (u *userSet[ID]) connect(id ID) {
	u.states.update(id, func(state userState, _ bool) (userState, bool) { return state, true })
}

// push adds and removes users at once, as no poll is needed to confirm them.
// It returns the changes that are news to the streams, for which it reuses the slices.
func (u *userSet[ID]) push(joining, leaving []ID) (joined, left []ID) {
	left = leaving[:0]
	for _, id := range leaving {
		u.states.update(id, func(state userState, _ bool) (userState, bool) {
			if state.announced {
				left = append(left, id)
			}
			return state, false
		})
	}
	for _, id := range joining {
		u.connect(id)
	}
	return u.announce(joining), left
}

func (u *userSet[ID]) isAnnounced(id ID) bool {
	state, _ := u.states.load(id)
	return state.announced
}

// announced returns all the users whom the streams know of.
func (u *userSet[ID]) announced() []ID {
	return u.states.where(func(state userState) bool { return state.announced })
}

// nameKey is a name as a view stores it. UUIDs and integers are packed into
// the key itself, so looking one up follows no pointer.
type nameKey struct {
	packed ident.PackedID
	text   string // of a name that cannot be packed
}

func keyOf(name string) nameKey {
	if packed, fits := ident.Pack(name); fits {
		return nameKey{packed: packed}
	}
	return nameKey{text: name}
}

func (k nameKey) isPacked() bool { return k.packed.First != 0 }

func (k nameKey) String() string {
	if k.text != "" {
		return k.text
	}
	return k.packed.String()
}

func keysOf(names []string) []nameKey {
	keys := make([]nameKey, len(names))
	for i, name := range names {
		keys[i] = keyOf(name)
	}
	return keys
}

func idsOf(small []uint32, keys []nameKey) query.IDs {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	return query.IDs{Small: small, Names: names}
}

func decimal(id uint32) string { return strconv.FormatUint(uint64(id), 10) }
