package bitpage

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

const (
	// Slots is the number of sheets that one page of a bucket has. Each event uses one of them.
	Slots = 64
	// BusyUsers is how many users in one day make an event's page busy, which gives it keys of its own.
	BusyUsers = 1000
	// MaxSheetBytes is far more than the events of one slot can hold before they are busy.
	MaxSheetBytes = 64 << 20

	sheetMagic = "RCS2"
)

// SlotOf returns the sheet that an event's small pages are in.
func SlotOf(event string) uint8 { return uint8(xxhash.Sum64String(event) % Slots) }

// Sheet is one page of one bucket for many events that have few users in it.
// The zero value is a missing key.
type Sheet struct {
	Header string
	// body has, for each event in order, how many bytes its name shares with
	// the one before, the rest of the name, and its users.
	body string
}

// DecodeSheet checks the value, and takes "" for a missing key.
func DecodeSheet(value string) (sheet Sheet, err error) {
	if value == "" {
		return sheet, nil
	}
	sheet.Header, sheet.body, err = unseal(value, sheetMagic, "a sheet")
	if err == nil && !sheet.each(func([]byte, Offsets) {}) {
		err = errors.New("its entries are malformed")
	}
	return sheet, err
}

// each calls visit for every entry, and reports whether the sheet is well formed.
// The event is valid only during the call.
func (s Sheet) each(visit func(event []byte, users Offsets)) bool {
	in := Scanner{Rest: s.body}
	event := make([]byte, 0, 64)
	for in.Rest != "" {
		shared := in.Number()
		rest := in.Text(1)
		users := in.Offsets()
		if in.Failed || shared > uint64(len(event)) {
			return false
		}
		event = append(event[:shared], rest...)
		visit(event, users)
	}
	return true
}

// Users returns an event's entry.
func (s Sheet) Users(event string) (found Offsets) {
	s.each(func(name []byte, users Offsets) {
		if string(name) == event {
			found = users
		}
	})
	return found
}

// EachWith calls visit for the entries whose event starts with a prefix. The event is valid only during the call.
func (s Sheet) EachWith(prefix string, visit func(event []byte, users Offsets)) {
	s.each(func(event []byte, users Offsets) {
		if len(event) >= len(prefix) && string(event[:len(prefix)]) == prefix {
			visit(event, users)
		}
	})
}

// Entries returns the users of each event.
func (s Sheet) Entries() map[string]Offsets {
	entries := map[string]Offsets{}
	s.each(func(event []byte, users Offsets) { entries[string(event)] = users })
	return entries
}

// EncodeSheet returns the value of a sheet. It leaves out the events without users.
func EncodeSheet(entries map[string]Offsets) []byte {
	value := make([]byte, HeaderBytes)
	before := ""
	for _, event := range slices.Sorted(maps.Keys(entries)) {
		if entries[event] == "" {
			continue
		}
		shared := 0
		for shared < min(len(event), len(before)) && event[shared] == before[shared] {
			shared++
		}
		value = binary.AppendUvarint(value, uint64(shared))
		value = AppendText(value, event[shared:])
		value = AppendOffsets(value, entries[event])
		before = event
	}
	return seal(value, sheetMagic)
}
