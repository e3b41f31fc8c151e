package buffer

import (
	"hash/maphash"
	"sync/atomic"
	"unsafe"

	"github.com/rollcall/rollcall/internal/ident"
)

const (
	chunkBits      = 1 << 16
	chunkBytes     = int64(unsafe.Sizeof(chunk{}))
	filterBytes    = int64(unsafe.Sizeof(filter{}))
	firstNameSlots = 256
)

// filter remembers who the buffer has taken for one event in the current
// minute, so that a repeat needs no lock.
//
// Readers use atomic loads alone. There is one writer at a time, which holds
// Buffer.mu and adds a user only after the buffer has taken the mark. Nothing
// is ever removed: the whole filter is dropped when the minute ends. It may
// forget, when its budget is spent, but it never says "seen" wrongly.
type filter struct {
	chunks [ident.SmallLimit / chunkBits]atomic.Pointer[chunk]
	names  atomic.Pointer[nameTable]
	budget *budget
}

type chunk [chunkBits / 64]atomic.Uint64

// nameTable is an open-addressed table that is at most half full. It grows by
// being replaced, and readers of the old one merely miss the newest names.
type nameTable struct {
	slots []atomic.Pointer[seenName]
	used  int
}

type seenName struct {
	hash uint64
	name string
}

// budget is the heap that filters may still take in this minute.
type budget int64

func (b *budget) spend(bytes int64) bool {
	if int64(*b) < bytes {
		return false
	}
	*b -= budget(bytes)
	return true
}

var nameSeed = maphash.MakeSeed()

func (f *filter) has(id uint32) bool {
	bits := f.chunks[id%ident.SmallLimit/chunkBits].Load()
	return bits != nil && bits[id%chunkBits/64].Load()&(1<<(id%64)) != 0
}

// makeRoom reports whether the ID can be added.
func (f *filter) makeRoom(id uint32) bool {
	slot := &f.chunks[id/chunkBits]
	if slot.Load() == nil && f.budget.spend(chunkBytes) {
		slot.Store(new(chunk))
	}
	return slot.Load() != nil
}

func (f *filter) add(id uint32) { f.chunks[id/chunkBits].Load()[id%chunkBits/64].Or(1 << (id % 64)) }

func (f *filter) hasName(name string) bool {
	table := f.names.Load()
	if table == nil {
		return false
	}
	_, seen := table.find(maphash.String(nameSeed, name), name)
	return seen
}

func (f *filter) addName(name string) {
	if !f.budget.spend(ident.NameHeapBytes(name) + int64(unsafe.Sizeof(seenName{}))) {
		return
	}
	table := f.names.Load()
	if table == nil || table.used*2 >= len(table.slots) {
		table = table.grown()
		f.names.Store(table)
	}
	table.put(&seenName{hash: maphash.String(nameSeed, name), name: name})
}

// find returns the slot that holds the name, or else the free slot for it.
func (t *nameTable) find(hash uint64, name string) (*atomic.Pointer[seenName], bool) {
	for i := hash; ; i++ {
		slot := &t.slots[i&uint64(len(t.slots)-1)]
		entry := slot.Load()
		if entry == nil || (entry.hash == hash && entry.name == name) {
			return slot, entry != nil
		}
	}
}

func (t *nameTable) put(entry *seenName) {
	if slot, seen := t.find(entry.hash, entry.name); !seen {
		slot.Store(entry)
		t.used++
	}
}

func (t *nameTable) grown() *nameTable {
	if t == nil {
		return &nameTable{slots: make([]atomic.Pointer[seenName], firstNameSlots)}
	}
	grown := &nameTable{slots: make([]atomic.Pointer[seenName], 2*len(t.slots))}
	for i := range t.slots {
		if entry := t.slots[i].Load(); entry != nil {
			grown.put(entry)
		}
	}
	return grown
}
