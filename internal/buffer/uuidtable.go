package buffer

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"
)

// packedUUID is the 32 digits of a lower-case UUID, in no meaningful order.
// Its first word is never 0.
type packedUUID struct{ first, second uint64 } // not an array, which Go would pass through memory

// packUUID reports false for any other name, and for the rare UUID that would
// look like a free slot. No two names give the same result.
func packUUID(name string) (packedUUID, bool) {
	if len(name) != 36 || name[8] != '-' || name[13] != '-' || name[18] != '-' || name[23] != '-' {
		return packedUUID{}, false
	}
	four := func(at int) uint64 { return uint64(binary.LittleEndian.Uint32([]byte(name[at : at+4]))) }
	a, wrongA := hexDigits(four(0) | four(4)<<32)
	b, wrongB := hexDigits(four(9) | four(14)<<32)
	c, wrongC := hexDigits(four(19) | four(24)<<32)
	d, wrongD := hexDigits(four(28) | four(32)<<32)
	return packedUUID{a | b<<4, c | d<<4}, wrongA|wrongB|wrongC|wrongD == 0 && a|b != 0
}

// hexDigits turns eight characters into their values, a byte each. It spells
// those again to check them: wrong is 0 only if all were 0-9 or a-f.
func hexDigits(text uint64) (values, wrong uint64) {
	const each = 0x0101010101010101
	values = (text&(0x0f*each) + 9*(text>>6&each)) & (0x0f * each)
	isLetter := (values + 6*each) >> 4 & each
	return values, text ^ (values + '0'*each + ('a'-'0'-10)*isLetter)
}

// uuidTable is a nameTable for the commonest kind of name. A UUID fits in its
// slot, so a look-up has one cache miss where that has two.
//
// The filter's writer stores a slot's first word last, and 0 there means free.
type uuidTable struct {
	slots []uuidSlot
	used  int
}

type uuidSlot [2]atomic.Uint64

var uuidSeed = packedUUID{rand.Uint64(), rand.Uint64()}

// find returns the slot that holds the UUID, or else the free slot for it.
func (t *uuidTable) find(id packedUUID) (*uuidSlot, bool) {
	high, low := bits.Mul64(id.first^uuidSeed.first, id.second^uuidSeed.second)
	high, low = bits.Mul64(high^low, 0x9e3779b97f4a7c15) // again, for UUIDs that differ in a few digits only
	for i := high ^ low; ; i++ {
		slot := &t.slots[i&uint64(len(t.slots)-1)]
		if first := slot[0].Load(); first == 0 || (first == id.first && slot[1].Load() == id.second) {
			return slot, first != 0
		}
	}
}

func (t *uuidTable) has(id packedUUID) bool {
	_, found := t.find(id)
	return found
}

// add takes a UUID that the table lacks and has room for.
func (t *uuidTable) add(id packedUUID) {
	slot, _ := t.find(id)
	slot[1].Store(id.second)
	slot[0].Store(id.first)
	t.used++
}

// withRoom returns the table or a larger copy, or nil if the budget is spent.
// It takes nil as an empty table.
func (t *uuidTable) withRoom(b *budget) *uuidTable {
	if t == nil {
		t = &uuidTable{}
	}
	// Up to 4/5 full: a longer probe reads neighbouring slots, which costs less
	// than the cache misses of a table twice the size.
	if 5*t.used < 4*len(t.slots) {
		return t
	}
	slots := max(2*len(t.slots), firstNameSlots)
	if !b.spend(int64(slots-len(t.slots)) * int64(unsafe.Sizeof(uuidSlot{}))) {
		return nil
	}
	grown := &uuidTable{slots: make([]uuidSlot, slots)}
	for i := range t.slots {
		if id := (packedUUID{t.slots[i][0].Load(), t.slots[i][1].Load()}); id.first != 0 {
			grown.add(id)
		}
	}
	return grown
}
