package bitpage

import (
	"encoding/binary"
	"slices"
	"strings"
)

// GrowingSheet is a sheet in memory that takes more users. Adding only appends, and Compact sorts in what was appended.
// The zero value is an empty sheet. It must not be copied.
type GrowingSheet struct {
	sorted Sheet
	added  strings.Builder
}

// Add adds users to an event.
func (g *GrowingSheet) Add(event string, users Offsets) {
	var number [binary.MaxVarintLen64]byte
	g.added.WriteByte(0) // the name shares nothing with the one before
	g.added.Write(binary.AppendUvarint(number[:0], uint64(len(event))))
	g.added.WriteString(event)
	g.added.Write(binary.AppendUvarint(number[:0], uint64(users.Len())))
	g.added.WriteString(string(users))
}

// Sheet returns all the users so far. It does not change with the growing sheet.
func (g *GrowingSheet) Sheet() Sheet { return Sheet{body: g.sorted.body, added: g.added.String()} }

// Stored returns the sheet that SetStored gave, or the zero value if users have since been sorted into it.
func (g *GrowingSheet) Stored() Sheet {
	if g.sorted.Header == "" {
		return Sheet{}
	}
	return g.sorted
}

// SetStored replaces the sheet that users are added to. Those added since the last Compact stay.
func (g *GrowingSheet) SetStored(sheet Sheet) { g.sorted = sheet }

// Reset forgets everything but what Stored returns.
func (g *GrowingSheet) Reset() {
	g.sorted = g.Stored()
	g.added.Reset()
}

// Bytes returns the memory of the sorted entries, and of those added since.
func (g *GrowingSheet) Bytes() (sorted, added int) { return len(g.sorted.body), g.added.Cap() }

// Compact sorts the added users in, which copies the sheet.
func (g *GrowingSheet) Compact() {
	type entry struct {
		event string
		users Offsets
	}
	var added []entry
	for in := (Scanner{Rest: g.added.String()}); in.Rest != ""; {
		_, event, users := in.entry()
		added = append(added, entry{event, users})
	}
	slices.SortFunc(added, func(a, b entry) int { return strings.Compare(a.event, b.event) })

	out := sheetEncoder{value: make([]byte, 0, len(g.sorted.body)+g.added.Len())}
	var lists []Offsets
	// write writes an event's entry, with its users from the front of added.
	write := func(event []byte, users Offsets) {
		lists = append(lists[:0], users)
		for len(added) > 0 && added[0].event == string(event) {
			lists = append(lists, added[0].users)
			added = added[1:]
		}
		out.add(event, OffsetsOfAll(lists))
	}
	g.sorted.EachWith("", func(event []byte, users Offsets) {
		for len(added) > 0 && added[0].event < string(event) {
			write([]byte(added[0].event), "")
		}
		write(event, users)
	})
	for len(added) > 0 {
		write([]byte(added[0].event), "")
	}
	g.sorted = Sheet{body: string(out.value)}
	g.added.Reset()
}
