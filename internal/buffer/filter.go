package buffer

import (
	"sync/atomic"
	"unsafe"

	"github.com/rollcall/rollcall/internal/ident"
)

const (
	chunkBits   = 1 << 16
	chunkBytes  = int64(unsafe.Sizeof(chunk{}))
	filterBytes = int64(unsafe.Sizeof(filter{}))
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
	packed atomic.Pointer[packedTable]
	budget *budget
}

// chunk has a bit for each of chunkBits consecutive small IDs.
type chunk [chunkBits / 64]atomic.Uint64

// budget is the heap that filters may still take in this minute.
type budget int64

func (b *budget) spend(bytes int64) bool {
	if int64(*b) < bytes {
		return false
	}
	*b -= budget(bytes)
	return true
}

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

// add takes an ID for which makeRoom has succeeded.
func (f *filter) add(id uint32) { f.chunks[id/chunkBits].Load()[id%chunkBits/64].Or(1 << (id % 64)) }

func (f *filter) hasPacked(id ident.PackedID) bool {
	table := f.packed.Load()
	return table != nil && table.has(id)
}

func (f *filter) hasName(name string) bool {
	if id, fits := ident.Pack(name); fits {
		return f.hasPacked(id)
	}
	table := f.names.Load()
	return table != nil && table.has(name)
}

func (f *filter) addName(name string) {
	if id, fits := ident.Pack(name); fits {
		if table := f.packed.Load().withRoom(f.budget); table != nil {
			table.add(id)
			publish(&f.packed, table)
		}
	} else if table := f.names.Load().withRoomFor(name, f.budget); table != nil {
		table.add(name)
		publish(&f.names, table)
	}
}

// publish writes only what has changed, so that readers keep their cache line.
func publish[T any](pointer *atomic.Pointer[T], table *T) {
	if pointer.Load() != table {
		pointer.Store(table)
	}
}

// dropFilters makes every event begin a new filter, with new budgets.
func (b *Buffer) dropFilters() {
	for _, event := range b.filtered {
		event.filter.Store(nil)
		event.dateFilters.Store(nil)
	}
	b.filtered = nil
	b.defaultBudget, b.namedBudget, b.datedBudget = filterBudget, filterBudget, filterBudget
}
