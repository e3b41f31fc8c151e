package buffer

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/wake"
)

const (
	// Measuring a bitmap takes time, so a new small ID is charged what a new
	// container would cost, and the draft is measured every so many marks.
	worstSmallBytes = 68
	measureEvery    = 256

	// Inserting into a large bitmap at random costs several times as much as
	// sorting many IDs and merging them in. maxStaged bounds that pause.
	maxStaged   = 8192
	stagedBytes = 8
)

// draft is an entry that is still growing. Buffer.mu guards it.
type draft struct {
	entry  Entry
	buffer *Buffer
	load   Amount   // what the buffer's total includes for this draft
	staged []uint32 // small IDs that are not in Users yet
}

// addSmall takes an ID that may be in the draft already.
func (d *draft) addSmall(id uint32) {
	if d.entry.Users.Small.CheckedAdd(id) {
		d.charge(Amount{1, worstSmallBytes})
		if d.load.Marks%measureEvery == 0 {
			d.settle()
		}
	}
}

// stage takes an ID that a filter has found to be new.
func (d *draft) stage(id uint32) {
	if d.load.Marks < measureEvery {
		d.addSmall(id)
		return
	}
	d.staged = append(d.staged, id)
	d.charge(Amount{1, stagedBytes})
	if len(d.staged) >= min(d.load.Marks/2, maxStaged) {
		d.settle()
	}
}

func (d *draft) addName(name string) {
	if d.entry.Users.AddName(name) {
		d.charge(Amount{1, ident.NameHeapBytes(name)})
	}
}

// settle merges the staged IDs into the entry, and replaces the estimated load with the measured one.
func (d *draft) settle() {
	if len(d.staged) > 0 {
		d.entry.Users.Small.Or(roaring.BitmapOf(sortSmall(d.staged)...))
		d.staged = d.staged[:0]
	}
	d.charge(Amount{d.entry.Users.Len() - d.load.Marks, d.entry.HeapBytes() - d.load.Bytes})
}

// charge adds to the load of the draft and of the buffer, and asks for an early flush if that has grown large.
func (d *draft) charge(load Amount) {
	b := d.buffer
	d.load.add(load)
	b.draftLoad.add(load)
	if load.Marks > 0 && b.draftLoad.Bytes >= min(maxDraftBytes, b.maxBytes/4) {
		wake.Signal(b.large)
	}
}

// sortSmall returns small IDs in order, and scrambles its argument. It is a
// radix sort because slices.Sort was a third of a first mark's time.
func sortSmall(ids []uint32) []uint32 {
	const digitBits = 10
	other := make([]uint32, len(ids))
	for shift := 0; ident.SmallLimit>>shift > 1; shift += digitBits {
		var next [1 << digitBits]int32
		for _, id := range ids {
			next[id>>shift%(1<<digitBits)]++
		}
		start := int32(0)
		for digit, count := range next {
			next[digit] = start
			start += count
		}
		for _, id := range ids {
			place := &next[id>>shift%(1<<digitBits)]
			other[*place] = id
			*place++
		}
		ids, other = other, ids
	}
	return ids
}
