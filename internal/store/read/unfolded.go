package read

import (
	"encoding/binary"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// unfoldedChanges is the changes of one lane that its sheets may still lack. They stay encoded, so they take
// once or twice the memory of their records, and they are kept by slot, so that a sheet is completed from few of them.
// The zero value is empty.
type unfoldedChanges struct {
	slots [bitpage.Slots]unfoldedSlot
	// scratch is kept for its capacity.
	scratch []byte
}

// unfoldedSlot is the changes of the events that share a slot.
type unfoldedSlot struct {
	// encoded has for each change, oldest first, the offset at which its record ends and then the change.
	encoded strings.Builder
	// minutes spans all the changes' minutes, so that most sheets need not look at them.
	minutes calendar.Span
}

// add takes a change whose record ends at an offset.
func (u *unfoldedChanges) add(change *journal.Change, recordEnd int64) {
	u.scratch = change.AppendTo(binary.AppendUvarint(u.scratch[:0], uint64(recordEnd)))
	u.slots[bitpage.SlotOf(change.Event)].add(change.Minute, u.scratch)
}

func (s *unfoldedSlot) add(minute int64, encoded []byte) {
	if s.encoded.Len() == 0 {
		s.minutes = calendar.Span{Start: minute, End: minute}
	}
	s.minutes = calendar.Span{Start: min(s.minutes.Start, minute), End: max(s.minutes.End, minute+60)}
	s.encoded.Grow(len(encoded)) // which doubles, where Write would copy far more often
	s.encoded.Write(encoded)
}

// addTo gives a sheet the changes that belong in it.
func (u *unfoldedChanges) addTo(sheet *bitpage.GrowingSheet, ref store.Ref) {
	slot := &u.slots[bitpage.SlotOf(ref.Event)]
	if slot.minutes.End <= ref.Bucket.Start || slot.minutes.Start >= ref.Bucket.End {
		return
	}
	for in := (bitpage.Scanner{Rest: slot.encoded.String()}); in.Rest != ""; {
		in.Number()
		change := journal.TakeChange(&in, ref.Page.Lane)
		if change.Page == ref.Page && change.Tiers.Has(ref.Bucket.Tier) && ref.Bucket.Holds(change.Minute) {
			sheet.Add(change.Event, change.Users)
		}
	}
}

// dropUpTo forgets the changes of the records that end at an offset or before.
func (u *unfoldedChanges) dropUpTo(offset int64) {
	for i := range u.slots {
		in := bitpage.Scanner{Rest: u.slots[i].encoded.String()}
		u.slots[i] = unfoldedSlot{}
		for in.Rest != "" {
			recordEnd := int64(in.Number())
			if change := journal.TakeChange(&in, 0); recordEnd > offset {
				u.add(&change, recordEnd)
			}
		}
	}
}
