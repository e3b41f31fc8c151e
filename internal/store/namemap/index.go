package namemap

import (
	"hash/maphash"
	"iter"
	"slices"
)

// index finds a name's ordinal by its hash. It is a table with linear probing, since a
// Go map would take up to twice the room, and a name must not be its key.
type index struct {
	slots []slot
	used  int
	// expected is how many names are likely to come in all.
	expected int
}

// slot is free if its hash is 0.
type slot struct{ hash, ordinal uint32 }

const (
	slotBytes = 8
	// Between 64 and 80 in 100 slots are used.
	leastLoad, mostLoad = 64, 80
)

// seed is secret, so that nobody can choose IDs that collide.
var seed = maphash.MakeSeed()

func hashOf(name string) uint32 { return uint32(maphash.String(seed, name)) | 1 }

// home is the first slot in which a hash is looked for.
func (x *index) home(hash uint32) int { return int(uint64(hash) * uint64(len(x.slots)) >> 32) }

func (x *index) after(at int) int {
	if at+1 == len(x.slots) {
		return 0
	}
	return at + 1
}

// first returns the slot at a hash's home.
func (x *index) first(hash uint32) slot {
	if x.used == 0 {
		return slot{}
	}
	return x.slots[x.home(hash)]
}

// candidates yields the ordinals whose names have a hash.
func (x *index) candidates(hash uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if x.used == 0 {
			return
		}
		for at := x.home(hash); x.slots[at].hash != 0; at = x.after(at) {
			if x.slots[at].hash == hash && !yield(x.slots[at].ordinal) {
				return
			}
		}
	}
}

func (x *index) add(name string, ordinal uint32) {
	if (x.used+1)*100 > len(x.slots)*mostLoad {
		// Moving the slots is most of the cost of loading, so the table grows fast while it is far from its end.
		x.rebuild(x.slots, max(x.used, min(4*x.used, x.expected*7/8)))
	}
	x.put(slot{hash: hashOf(name), ordinal: ordinal})
	x.used++
}

// keepOnly removes the other ordinals, and gives their room back.
func (x *index) keepOnly(keep func(ordinal uint32) bool) {
	kept := slices.DeleteFunc(x.slots, func(s slot) bool { return s.hash == 0 || !keep(s.ordinal) })
	x.used = len(kept)
	x.expected = 0
	x.rebuild(kept, x.used)
}

// rebuild moves the used slots into a new table, which has room for so many and a quarter more.
func (x *index) rebuild(slots []slot, names int) {
	const spare = 8
	x.slots = make([]slot, names*100/leastLoad+spare)
	for _, s := range slots {
		if s.hash != 0 {
			x.put(s)
		}
	}
}

func (x *index) put(s slot) {
	at := x.home(s.hash)
	for x.slots[at].hash != 0 {
		at = x.after(at)
	}
	x.slots[at] = s
}

func (x *index) bytes() int64 { return int64(len(x.slots)) * slotBytes }

func mostIndexBytes(names int) int64 { return int64(names) * 100 / leastLoad * slotBytes }
