package store

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

const maxPrefixBytes = 128

// Keys names every key of a namespace. A prefix has no braces and an event
// comes last, so no two namespaces or events can spell the same key.
type Keys struct{ prefix string }

// CheckPrefix says why the text cannot start a namespace's keys, or returns nil.
func CheckPrefix(prefix string) error {
	if prefix == "" || len(prefix) > maxPrefixBytes || !utf8.ValidString(prefix) ||
		strings.ContainsAny(prefix, "{}") || strings.ContainsFunc(prefix, unicode.IsControl) {
		return fault.New(fault.ErrBadRequest, "--prefix %.140q cannot start a key: use 1 to %d bytes of text without braces", prefix, maxPrefixBytes)
	}
	return nil
}

func (k Keys) in(lane bitpage.Lane, name string) string {
	return k.prefix + ":{" + lane.String() + "}:" + name
}

// State is the lane's marker. For the meta lane it is the meta itself.
func (k Keys) State(lane bitpage.Lane) string { return k.in(lane, "state") }

func (k Keys) Meta() string                 { return k.State(bitpage.MetaLane) }
func (k Keys) Events() string               { return k.in(bitpage.MetaLane, "events") }
func (k Keys) Registry(event string) string { return k.in(bitpage.MetaLane, "pages:"+event) }

func (k Keys) Receipt(lane bitpage.Lane, process string) string {
	return k.in(lane, "receipt:"+process)
}

func (k Keys) Scratch(lane bitpage.Lane, token string) string { return k.in(lane, "scratch:"+token) }

func (k Keys) PlainIndex(lane bitpage.Lane) string  { return k.in(lane, "unpacked") }
func (k Keys) Ordinals(lane bitpage.Lane) string    { return k.in(lane, "ordinals") }
func (k Keys) Names(lane bitpage.Lane) string       { return k.in(lane, "names") }
func (k Keys) Erasing(lane bitpage.Lane) string     { return k.in(lane, "erasing") }
func (k Keys) ErasingFrom(lane bitpage.Lane) string { return k.in(lane, "erasing_from") }
func (k Keys) Reclaiming(lane bitpage.Lane) string  { return k.in(lane, "reclaiming") }
func (k Keys) EraseLog(lane bitpage.Lane) string    { return k.in(lane, "erased") }
func (k Keys) NeverMarked(lane bitpage.Lane) string { return k.in(lane, "never_marked") }

func (k Keys) Journal(lane bitpage.Lane) string { return k.in(lane, "journal") }
func (k Keys) Expiry(lane bitpage.Lane) string  { return k.in(lane, "expiry") }
func (k Keys) Busy(lane bitpage.Lane) string    { return k.in(lane, "busy") }

// Plain is a page's bitmap. A sheet has none, and its location spells no page's.
func (k Keys) Plain(at Location) string { return k.in(at.Lane, "plain:"+at.Name) }

// Packed is the checksummed value at a location: a packed page, or a sheet.
func (k Keys) Packed(at Location) string {
	if at.Sheet {
		return k.in(at.Lane, at.Name)
	}
	return k.in(at.Lane, "packed:"+at.Name)
}

// Expiring returns the keys that a member of a lane's expiry list stands for. See lua/expiry.lua.
func (k Keys) Expiring(lane bitpage.Lane, member string) []string {
	switch kind, place, _ := strings.Cut(member, ":"); kind {
	case "page":
		at := Location{Lane: lane, Name: place}
		return []string{k.Packed(at), k.Plain(at)}
	case "sheets":
		sheets := make([]string, bitpage.Slots)
		for slot := range sheets {
			sheets[slot] = k.in(lane, "sheet:"+place+":"+strconv.Itoa(slot))
		}
		return sheets
	}
	return []string{k.in(lane, member)}
}

// Ref names one page of one bucket of one event: its own two keys, or its sheet.
type Ref struct {
	Event  string
	Page   bitpage.Page
	Bucket calendar.Bucket
	Sheet  bool
	// Shared is set for a sheet that is read for all the events of a pattern.
	Shared bool
}

// Source is one event's or pattern's users during a stretch of time.
type Source struct {
	Event string
	calendar.Cover
}

// Location is the part that a page's two keys share, or that names a sheet.
type Location struct {
	Lane  bitpage.Lane
	Name  string
	Sheet bool
}

// Location names the page's keys.
func (r Ref) Location() Location {
	name := make([]byte, 0, 32+len(r.Event))
	if r.Sheet { // or else slot 7 would have the name of an event called "7"
		name = append(name, "sheet:"...)
	}
	name = append(name, "mhd"[r.Bucket.Tier])
	date := int64(r.Bucket.Date)
	if r.Bucket.Tier == calendar.Day {
		name = strconv.AppendInt(name, date, 10)
	} else {
		name = time.Unix(r.Bucket.Start, 0).UTC().AppendFormat(name, "20060102T1504")
	}
	name = strconv.AppendInt(append(name, ':'), int64(r.Page.Number), 10)
	if name = append(name, ':'); r.Sheet {
		return Location{r.Page.Lane, string(strconv.AppendInt(name, int64(bitpage.SlotOf(r.Event)), 10)), true}
	}
	return Location{Lane: r.Page.Lane, Name: string(append(name, r.Event...))}
}

// Member is the member of the busy list for a page on its bucket's day.
func (r Ref) Member() string {
	return strconv.Itoa(int(r.Bucket.Date)) + ":" + strconv.Itoa(int(r.Page.Number)) + ":" + r.Event
}

// InSheets stands in an event's registry entries for all its pages in sheets.
var InSheets = bitpage.Page{Lane: bitpage.MetaLane, Number: 1}

// pageField is the registry's field for a page.
func pageField(page bitpage.Page) string {
	if page == InSheets {
		return "sheets"
	}
	return page.Lane.String() + ":" + strconv.Itoa(int(page.Number))
}

func parsePageField(field string) (bitpage.Page, bool) {
	if field == pageField(InSheets) {
		return InSheets, true
	}
	tag, digits, _ := strings.Cut(field, ":")
	number, err := strconv.ParseUint(digits, 10, 16)
	for lane := range bitpage.Lanes {
		if lane.String() == tag {
			return bitpage.Page{Lane: lane, Number: uint16(number)}, err == nil
		}
	}
	return bitpage.Page{}, false
}
