package buffer

import (
	"hash/maphash"
	"sync/atomic"
	"unsafe"
)

const (
	// inlineBytes makes a slot one cache line, and holds a UUID.
	inlineBytes    = 47
	firstNameSlots = 128
)

var nameSeed = maphash.MakeSeed()

// nameTable is the open-addressed table of a filter's names. A look-up costs
// about one cache miss, which is most of a repeat mark's time.
//
// The filter's writer fills a slot and then stores its hash, and never touches
// it again, so a reader that has loaded the hash may read the rest. The table
// grows by being replaced; readers of the old one merely miss the newest names.
type nameTable struct {
	slots []nameSlot
	used  int
}

type nameSlot struct {
	hash   atomic.Uint64 // 0 while the slot is free
	long   *string       // a name that does not fit inline
	length uint8
	inline [inlineBytes]byte
}

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) | 1<<63 }

func (t *nameTable) slot(i uint64) *nameSlot { return &t.slots[i&uint64(len(t.slots)-1)] }

func (t *nameTable) has(name string) bool {
	hash := hashOf(name)
	for i := hash; ; i++ {
		switch slot := t.slot(i); slot.hash.Load() {
		case 0:
			return false
		case hash:
			if slot.long == nil && string(slot.inline[:slot.length]) == name || slot.long != nil && *slot.long == name {
				return true
			}
		}
	}
}

// add takes a name that the table lacks.
func (t *nameTable) add(name string) {
	hash := hashOf(name)
	slot := t.claim(hash)
	if len(name) <= inlineBytes {
		slot.length = uint8(copy(slot.inline[:], name))
	} else {
		slot.long = new(name)
	}
	slot.hash.Store(hash)
}

func (t *nameTable) claim(hash uint64) *nameSlot {
	for t.slot(hash).hash.Load() != 0 {
		hash++
	}
	t.used++
	return t.slot(hash)
}

func (t *nameTable) isFull() bool { return 4*t.used >= 3*len(t.slots) }

// growthBytes is the heap that grown adds. Like grown, it takes nil as an empty table.
func (t *nameTable) growthBytes() int64 {
	slots := firstNameSlots
	if t != nil {
		slots = len(t.slots)
	}
	return int64(slots) * int64(unsafe.Sizeof(nameSlot{}))
}

func (t *nameTable) grown() *nameTable {
	if t == nil {
		return &nameTable{slots: make([]nameSlot, firstNameSlots)}
	}
	grown := &nameTable{slots: make([]nameSlot, 2*len(t.slots))}
	for i := range t.slots {
		if old, hash := &t.slots[i], t.slots[i].hash.Load(); hash != 0 {
			slot := grown.claim(hash)
			slot.long, slot.length, slot.inline = old.long, old.length, old.inline
			slot.hash.Store(hash)
		}
	}
	return grown
}
