package live

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// userTable maps users to their states. It is safe for concurrent use, and has and size take no lock.
// The zero value is empty.
//
// A look-up among many users costs what its cache misses cost. So the IDs lie
// in flat arrays, where a general concurrent map has a pointer to each entry.
type userTable[ID comparable] struct {
	// Most tables are small, and have all their users in single. One that outgrows it moves to shards for good,
	// so that a mark waits at worst while a small part of the users is moved. The lock of single guards that step.
	single tableShard[ID]
	shards atomic.Pointer[[tableShards]tableShard[ID]]
	users  atomic.Int64
}

const (
	tableShards   = 32
	maxSingleSize = 1024
)

var tableSeed = maphash.MakeSeed()

type tableShard[ID comparable] struct {
	slots atomic.Pointer[slots[ID]] // nil while it has no user

	mu             sync.Mutex
	users, vacated int
}

// slots is a hash table with linear probing, in which a slot is used only once.
// Its ID is written before its tag and never again, so whoever has seen the tag
// may read the ID. To reclaim vacated slots, the shard moves to new ones.
type slots[ID comparable] struct {
	tags   []atomic.Uint32
	ids    []ID
	states []userState // the shard's lock guards them
}

// A slot's tag is one of the first two, or else part of its ID's hash.
const (
	freeTag = iota
	vacatedTag
	lowestUserTag
)

func locate[ID comparable](id ID) (shard int, tag uint32) {
	hash := maphash.Comparable(tableSeed, id)
	return int(hash % tableShards), max(uint32(hash>>32), lowestUserTag)
}

func (t *userTable[ID]) has(id ID) bool {
	shard, tag := locate(id)
	// The single shard is read first, since it is emptied only once the others are there.
	current := t.single.slots.Load()
	if shards := t.shards.Load(); shards != nil {
		current = shards[shard].slots.Load()
	}
	_, found := current.find(id, tag)
	return found
}

// lock returns the shard with that number, or the single one, and has locked it.
func (t *userTable[ID]) lock(shard int) *tableShard[ID] {
	if t.shards.Load() == nil {
		t.single.mu.Lock()
		if t.single.users >= maxSingleSize {
			t.spread()
		}
		if t.shards.Load() == nil {
			return &t.single
		}
		t.single.mu.Unlock()
	}
	s := &t.shards.Load()[shard]
	s.mu.Lock()
	return s
}

// spread moves the users from the single shard, whose lock the caller holds, to many.
func (t *userTable[ID]) spread() {
	shards := new([tableShards]tableShard[ID])
	t.single.slots.Load().each(func(id ID, tag uint32, state userState) {
		shard, _ := locate(id)
		shards[shard].add(id, tag, state)
	})
	t.shards.Store(shards)
	t.single.clear()
}

// eachShard calls visit with every shard in use, under that shard's lock.
func (t *userTable[ID]) eachShard(visit func(*tableShard[ID])) {
	for shard := range tableShards {
		s := t.lock(shard)
		visit(s)
		s.mu.Unlock()
		if s == &t.single {
			return
		}
	}
}

func (t *userTable[ID]) size() int { return int(t.users.Load()) }

func (t *userTable[ID]) load(id ID) (state userState, found bool) {
	t.update(id, func(current userState, isThere bool) (userState, bool) {
		state, found = current, isThere
		return current, isThere
	})
	return state, found
}

// update calls change with the user's state, which is zero if the table lacks the user.
// Change returns the next state, and whether to keep the user. It must not use the table.
func (t *userTable[ID]) update(id ID, change func(state userState, found bool) (next userState, keep bool)) {
	shard, tag := locate(id)
	s := t.lock(shard)
	defer s.mu.Unlock()
	current := s.slots.Load()
	var state userState
	at, found := current.find(id, tag)
	if found {
		state = current.states[at]
	}
	state, keep := change(state, found)
	switch {
	case found && keep:
		current.states[at] = state
	case found:
		s.remove(at)
		t.users.Add(-1)
	case keep:
		s.add(id, tag, state)
		t.users.Add(1)
	}
}

// where returns the users whose states match.
func (t *userTable[ID]) where(matches func(userState) bool) (ids []ID) {
	t.eachShard(func(s *tableShard[ID]) {
		s.slots.Load().each(func(id ID, _ uint32, state userState) {
			if matches(state) {
				ids = append(ids, id)
			}
		})
	})
	return ids
}

func (t *userTable[ID]) clear() {
	t.eachShard(func(s *tableShard[ID]) {
		t.users.Add(-int64(s.users))
		s.clear()
	})
}

func (s *tableShard[ID]) clear() {
	s.users, s.vacated = 0, 0
	s.slots.Store(nil)
}

// add keeps a quarter of the slots free, so that searches are short.
func (s *tableShard[ID]) add(id ID, tag uint32, state userState) {
	s.users++
	if 4*(s.users+s.vacated) > 3*s.slots.Load().len() {
		s.move()
	}
	s.slots.Load().put(id, tag, state)
}

// remove keeps a quarter of the slots in use, so that memory follows the users down.
func (s *tableShard[ID]) remove(at int) {
	current := s.slots.Load()
	current.tags[at].Store(vacatedTag)
	s.users--
	s.vacated++
	if 4*s.users < current.len() {
		s.move()
	}
}

// move puts the users into new slots. It leaves the old ones as they are, since a look-up may still be reading them.
func (s *tableShard[ID]) move() {
	var next *slots[ID]
	if room := 2 * s.users; room > 0 {
		next = &slots[ID]{tags: make([]atomic.Uint32, room), ids: make([]ID, room), states: make([]userState, room)}
		s.slots.Load().each(next.put)
	}
	s.slots.Store(next)
	s.vacated = 0
}

func (s *slots[ID]) len() int {
	if s == nil {
		return 0
	}
	return len(s.tags)
}

// home is where the search for a tag begins.
func (s *slots[ID]) home(tag uint32) int { return int(uint64(tag) * uint64(len(s.tags)) >> 32) }

func (s *slots[ID]) after(at int) int {
	if at+1 == len(s.tags) {
		return 0
	}
	return at + 1
}

func (s *slots[ID]) find(id ID, tag uint32) (at int, found bool) {
	if s == nil {
		return 0, false
	}
	for at = s.home(tag); ; at = s.after(at) {
		seen := s.tags[at].Load()
		if seen == freeTag {
			return 0, false
		}
		if seen == tag && s.ids[at] == id {
			return at, true
		}
	}
}

func (s *slots[ID]) put(id ID, tag uint32, state userState) {
	at := s.home(tag)
	for s.tags[at].Load() != freeTag {
		at = s.after(at)
	}
	s.ids[at] = id
	s.states[at] = state
	s.tags[at].Store(tag)
}

func (s *slots[ID]) each(visit func(id ID, tag uint32, state userState)) {
	for at := range s.len() {
		if tag := s.tags[at].Load(); tag >= lowestUserTag {
			visit(s.ids[at], tag, s.states[at])
		}
	}
}
