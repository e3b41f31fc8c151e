package bitpage

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/ident"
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
	// added is more entries, in any order and with whole names. Only a [GrowingSheet] gives a sheet any.
	added string
}

// DecodeSheet checks the value, and takes "" for a missing key.
func DecodeSheet(value string) (sheet Sheet, err error) {
	if value == "" {
		return sheet, nil
	}
	sheet.Header, sheet.body, err = unseal(value, sheetMagic, "a sheet")
	if err != nil {
		return Sheet{}, err
	}
	if !isSheetBody(sheet.body) {
		return Sheet{}, errors.New("its entries are malformed")
	}
	return sheet, nil
}

// isSheetBody reports whether the entries are well formed and in order.
func isSheetBody(body string) bool {
	event := make([]byte, 0, 64)
	for in := (Scanner{Rest: body}); in.Rest != ""; {
		shared, rest, users := in.entry()
		if in.Failed || shared > uint64(len(event)) || rest <= string(event[shared:]) || !users.Valid() {
			return false
		}
		event = append(event[:shared], rest...)
	}
	return true
}

// entry takes one entry of a sheet, and does not check its users.
func (s *Scanner) entry() (shared uint64, rest string, users Offsets) {
	// Most entries have one byte for each of their three numbers, and finding an event passes over dozens.
	const oneByte = 0x80
	if text := s.Rest; len(text) > 2 && text[0]|text[1] < oneByte {
		countAt := 2 + int(text[1])
		if countAt < len(text) && text[countAt] < oneByte {
			if end := countAt + 1 + OffsetBytes*int(text[countAt]); end <= len(text) {
				s.Rest = text[end:]
				return uint64(text[0]), text[2:countAt], Offsets(text[countAt+1 : end])
			}
		}
	}
	return s.Number(), s.Text(1), Offsets(s.Text(OffsetBytes))
}

// AppendUsers appends the entries of an event, or of a pattern's events. They share the sheet's memory.
func (s Sheet) AppendUsers(lists []Offsets, selector string) []Offsets {
	prefix, isPattern := strings.CutSuffix(selector, "*")
	// matched is how many bytes of the prefix the last name began with, which saves putting names together.
	matched := 0
	for in := (Scanner{Rest: s.body}); in.Rest != ""; {
		shared, rest, users := in.entry()
		if int(shared) <= matched {
			same := sharedBytes(rest, prefix[shared:])
			matched = int(shared) + same
			if matched < len(prefix) && same < len(rest) && rest[same] > prefix[matched] {
				break // this name comes after the prefix, and so do the others
			}
		}
		if matched < len(prefix) {
			continue
		}
		if isPattern || int(shared)+len(rest) == len(prefix) {
			lists = append(lists, users)
		}
		if !isPattern {
			break
		}
	}
	for in := (Scanner{Rest: s.added}); in.Rest != ""; {
		if _, event, users := in.entry(); ident.Selects(selector, event) {
			lists = append(lists, users)
		}
	}
	return lists
}

// sharedBytes returns the length of what both texts begin with.
func sharedBytes[Text string | []byte](a, b Text) int {
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	return shared
}

// Users returns an event's users.
func (s Sheet) Users(event string) Offsets { return OffsetsOfAll(s.AppendUsers(nil, event)) }

// EachWith calls visit for the entries whose event starts with a prefix. The event is valid only during the call.
// A sheet as Redis holds it has each event once and in order. One from a [GrowingSheet] may not.
func (s Sheet) EachWith(prefix string, visit func(event []byte, users Offsets)) {
	if s.body == "" && s.added == "" {
		return
	}
	event := make([]byte, 0, 64)
	for _, entries := range [...]string{s.body, s.added} {
		for in := (Scanner{Rest: entries}); in.Rest != ""; {
			shared, rest, users := in.entry()
			event = append(event[:shared], rest...)
			if len(event) >= len(prefix) && string(event[:len(prefix)]) == prefix {
				visit(event, users)
			}
		}
	}
}

// EachAmong calls visit for each of some users in each entry whose event starts with a prefix.
func (s Sheet) EachAmong(prefix string, among *roaring.Bitmap, visit func(event string, user uint32)) {
	if (s.body == "" && s.added == "") || s.surelyLacks(among) {
		return
	}
	size := int(among.GetCardinality())
	var few []uint32 // nil until an entry is long enough to be searched for each of them
	s.EachWith(prefix, func(event []byte, users Offsets) {
		if size > users.Len() {
			for i := range users.Len() {
				if among.Contains(users.At(i)) {
					visit(string(event), users.At(i))
				}
			}
			return
		}
		if few == nil {
			few = among.ToArray()
		}
		for _, user := range few {
			if users.Has(user) {
				visit(string(event), user)
			}
		}
	})
}

// surelyLacks reports whether a few users' bytes occur nowhere in the sheet. That takes a tenth as long as its entries do.
func (s Sheet) surelyLacks(users *roaring.Bitmap) bool {
	const fewUsers = 8
	if users.GetCardinality() > fewUsers {
		return false
	}
	var few [fewUsers]uint32
	for _, user := range *users.ToExistingArray(new(few[:users.GetCardinality()])) {
		if hasBytesOf(s.body, user) || hasBytesOf(s.added, user) {
			return false
		}
	}
	return true
}

// hasBytesOf searches by the user's last byte, since most users of a page share their first.
func hasBytesOf(entries string, user uint32) bool {
	for at := OffsetBytes - 1; at < len(entries); at++ {
		skipped := strings.IndexByte(entries[at:], byte(user))
		if skipped < 0 {
			return false
		}
		at += skipped
		if Offsets(entries[at+1-OffsetBytes:]).At(0) == user {
			return true
		}
	}
	return false
}

// Entries returns the users of each event.
func (s Sheet) Entries() map[string]Offsets {
	entries := map[string]Offsets{}
	s.EachWith("", func(event []byte, users Offsets) { entries[string(event)] = entries[string(event)].Or(users) })
	return entries
}

// EncodeSheet returns the value of a sheet. It leaves out the events without users.
func EncodeSheet(entries map[string]Offsets) []byte {
	out := sheetEncoder{value: make([]byte, HeaderBytes)}
	for _, event := range slices.Sorted(maps.Keys(entries)) {
		out.add([]byte(event), entries[event])
	}
	return seal(out.value, sheetMagic)
}

// sheetEncoder appends entries to a value. They must come in order.
type sheetEncoder struct {
	value []byte
	// before is the name of the last entry.
	before []byte
}

func (e *sheetEncoder) add(event []byte, users Offsets) {
	if users == "" {
		return
	}
	shared := sharedBytes(event, e.before)
	e.value = binary.AppendUvarint(e.value, uint64(shared))
	e.value = AppendText(e.value, string(event[shared:]))
	e.value = AppendOffsets(e.value, users)
	e.before = append(e.before[:0], event...)
}
