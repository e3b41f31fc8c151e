package buffer

import (
	"hash/maphash"
	"sync/atomic"
)

const (
	firstNameSlots = 256
	firstNameBytes = 4096

	// A slot is 0 if it is free. Otherwise its low placeBits say where a name's text
	// begins, and its other bits are from the name's hash.
	placeBits = 25
	placeMask = 1<<placeBits - 1
)

var nameSeed = maphash.MakeSeed()

// nameTable is the open-addressed table of a filter's names. Cache misses are
// most of a repeat mark's time, so the slots are small and the texts packed.
//
// The filter's writer appends a text and then stores its slot, and changes
// neither again, so a reader that has loaded a slot may read its text. The
// table grows by being replaced; readers of the old one merely miss the newest names.
type nameTable struct {
	slots []atomic.Uint32
	texts []byte // for each name, a byte with its length less one, and then the name

	// Only the writer uses these: how many names there are, and where their texts end.
	names, end int
}

func tagOf(hash uint64) uint32 { return uint32(hash>>32) &^ placeMask }

func (t *nameTable) slot(i uint64) *atomic.Uint32 { return &t.slots[i&uint64(len(t.slots)-1)] }

func (t *nameTable) text(place int) []byte { return t.texts[place : place+int(t.texts[place-1])+1] }

func (t *nameTable) has(name string) bool {
	hash := maphash.String(nameSeed, name)
	for i := hash; ; i++ {
		slot := t.slot(i).Load()
		if slot == 0 {
			return false
		}
		if slot&^placeMask == tagOf(hash) && string(t.text(int(slot&placeMask))) == name {
			return true
		}
	}
}

// add takes a valid name that the table lacks and has room for.
func (t *nameTable) add(name string) {
	place := t.end + 1
	t.texts[t.end] = byte(len(name) - 1)
	t.end = place + copy(t.texts[place:], name)
	t.index(place)
}

// index gives a slot to the text that begins at place.
func (t *nameTable) index(place int) {
	hash := maphash.Bytes(nameSeed, t.text(place))
	i := hash
	for t.slot(i).Load() != 0 {
		i++
	}
	t.slot(i).Store(tagOf(hash) | uint32(place))
	t.names++
}

// withRoomFor returns the table or a larger copy, or nil if the budget is
// spent. It takes nil as an empty table.
func (t *nameTable) withRoomFor(name string, b *budget) *nameTable {
	if t == nil {
		t = &nameTable{}
	}
	slots, bytes := len(t.slots), len(t.texts)
	if 2*t.names >= slots {
		slots = max(2*slots, firstNameSlots)
	}
	if t.end+1+len(name) > bytes {
		bytes = max(2*bytes, firstNameBytes)
	}
	growth := 4*(slots-len(t.slots)) + bytes - len(t.texts)
	if growth == 0 {
		return t
	}
	if bytes > placeMask || !b.spend(int64(growth)) {
		return nil
	}
	grown := &nameTable{slots: make([]atomic.Uint32, slots), texts: make([]byte, bytes), end: t.end}
	copy(grown.texts, t.texts[:t.end])
	for place := 1; place <= t.end; place += len(grown.text(place)) + 1 {
		grown.index(place)
	}
	return grown
}
