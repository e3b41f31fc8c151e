package live

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// indexedAtOnce is how many users are indexed before others get a turn at the view's lock.
const indexedAtOnce = 1000

// userIndex has the events in which each user of a view by event has been announced. The view's lock guards it.
type userIndex struct {
	small eventsByUser[uint32]
	names eventsByUser[string]
}

// needIndex returns once a view by event has its index. The caller does not hold the lock.
func (v *View) needIndex() {
	if v.byEvent {
		v.indexOnce.Do(v.makeIndex)
	}
}

// makeIndex lets updates go on. They keep the index current from the start, so it adds only users who are still there.
func (v *View) makeIndex() {
	index := &userIndex{}
	v.mu.Lock()
	if !v.hasEnded() {
		v.index = index
	}
	events := slices.Collect(maps.Values(v.events))
	v.mu.Unlock()

	for _, users := range events {
		all := idsOf(users.small.announced(), users.names.announced())
		for part := range slices.Chunk(slices.Collect(all.All()), indexedAtOnce) {
			var stillThere query.IDs
			v.mu.Lock()
			for _, id := range part {
				if users.isAnnounced(id) {
					addID(&stillThere, id)
				}
			}
			index.apply(users, stillThere, query.IDs{})
			v.mu.Unlock()
		}
	}
}

func (x *userIndex) apply(users *eventUsers, joined, left query.IDs) {
	x.small.apply(users, joined.Small, left.Small)
	x.names.apply(users, joined.Names, left.Names)
}

func (x *userIndex) eventsOf(id string) []*eventUsers {
	if small, isSmall := ident.Small(id); isSmall {
		return x.small.of(small)
	}
	return x.names.of(id)
}

// eventsByUser is the index for one kind of ID. The zero value is empty.
type eventsByUser[ID comparable] struct {
	// Most users are in one event, and need no slice. Each user is in at most one of the maps.
	one     map[ID]*eventUsers
	several map[ID][]*eventUsers
}

func (e *eventsByUser[ID]) of(id ID) []*eventUsers {
	if users := e.one[id]; users != nil {
		return []*eventUsers{users}
	}
	return e.several[id]
}

func (e *eventsByUser[ID]) apply(users *eventUsers, joined, left []ID) {
	for _, id := range joined {
		if events := e.of(id); !slices.Contains(events, users) {
			e.set(id, append(events, users))
		}
	}
	for _, id := range left {
		e.set(id, slices.DeleteFunc(e.of(id), func(other *eventUsers) bool { return other == users }))
	}
}

func (e *eventsByUser[ID]) set(id ID, events []*eventUsers) {
	if e.one == nil {
		e.one, e.several = map[ID]*eventUsers{}, map[ID][]*eventUsers{}
	}
	delete(e.one, id)
	delete(e.several, id)
	if len(events) == 1 {
		e.one[id] = events[0]
	} else if len(events) > 1 {
		e.several[id] = events
	}
}
