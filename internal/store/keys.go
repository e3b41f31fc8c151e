package store

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/bitpage"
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

// AppendPageKeys appends the keys at a location: a page's packed and plain keys, or a sheet's one.
func (k Keys) AppendPageKeys(keys []string, at Location) []string {
	if at.Sheet {
		return append(keys, k.Packed(at))
	}
	return append(keys, k.Packed(at), k.Plain(at))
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

// cureFor says what to do about a key that cannot be used. Its content is gone
// already, so each cure ends in a repair or a warning, never in a wrong answer.
func cureFor(key string) string {
	const keepOut = ", and keep other programs out of this prefix"
	_, tagged, _ := strings.Cut(key, "{")
	lane, name, _ := strings.Cut(tagged, "}:")
	switch kind, _, _ := strings.Cut(name, ":"); {
	case kind == "pages" || kind == "events" || kind == "ordinals":
		return "delete it, so that rollcall rebuilds it" + keepOut
	case kind == "plain" || kind == "packed" || kind == "sheet" || kind == "journal":
		return "restore it from a backup, or delete it and accept that replies which reach back to it warn data_lost" + keepOut
	case kind == "expiry":
		return "delete it, and then any keys of its lane that have no TTL and are past their retention" + keepOut
	case kind == "erased":
		return "restore it from a backup, or delete it and erase the same users again once every spool is delivered" + keepOut
	case kind == "state" && lane == bitpage.MetaLane.String():
		return "restore it from a backup, or delete it while every process has the namespace's --zone and --keep flags" + keepOut
	case strings.HasPrefix(lane, "n") && kind != "unpacked" && kind != "receipt" && kind != "busy" && kind != "erasing_from" && kind != "reclaiming":
		// A part of a dictionary would give one user two places, or two users one.
		return "restore it from a backup, or delete it together with all keys that have the same {" + lane +
			"}, never alone, and accept that replies warn data_lost" + keepOut
	}
	return "delete it" + keepOut
}
