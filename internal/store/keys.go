package store

import (
	"strconv"
	"strings"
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
		return fault.New(fault.ErrBadRequest,
			"--prefix %.140q cannot start a key: use 1 to %d bytes of text without braces", prefix, maxPrefixBytes)
	}
	return nil
}

func (k Keys) in(lane bitpage.Lane, name string) string {
	return k.prefix + ":{" + lane.String() + "}:" + name
}

// Meta is the hash that describes the namespace.
func (k Keys) Meta() string { return k.State(bitpage.MetaLane) }

// Events is the set of the named events.
func (k Keys) Events() string { return k.in(bitpage.MetaLane, "events") }

// Registry is the hash of an event's pages, each with its first and last day.
func (k Keys) Registry(event string) string { return k.in(bitpage.MetaLane, "pages:"+event) }

// State is the hash that describes a lane. For the meta lane it is the meta itself.
func (k Keys) State(lane bitpage.Lane) string { return k.in(lane, "state") }

// Journal has the records of the lane's recent changes.
func (k Keys) Journal(lane bitpage.Lane) string { return k.in(lane, "journal") }

// EraseLog is who has been erased from the lane, and when.
func (k Keys) EraseLog(lane bitpage.Lane) string { return k.in(lane, "erased") }

// Erasing is the users whose erase has begun and not ended.
func (k Keys) Erasing(lane bitpage.Lane) string { return k.in(lane, "erasing") }

// ErasingFrom is the same for erases from one event.
func (k Keys) ErasingFrom(lane bitpage.Lane) string { return k.in(lane, "erasing_from") }

// NeverMarked is the members of the erase log who had no marks.
func (k Keys) NeverMarked(lane bitpage.Lane) string { return k.in(lane, "never_marked") }

// Ordinals is the dictionary from names to ordinals.
func (k Keys) Ordinals(lane bitpage.Lane) string { return k.in(lane, "ordinals") }

// Names is the dictionary from ordinals to names.
func (k Keys) Names(lane bitpage.Lane) string { return k.in(lane, "names") }

// Reclaiming is what a reclaim is about to take out of the dictionary.
func (k Keys) Reclaiming(lane bitpage.Lane) string { return k.in(lane, "reclaiming") }

// PlainIndex lists the plain pages that are still to be packed.
func (k Keys) PlainIndex(lane bitpage.Lane) string { return k.in(lane, "unpacked") }

// Busy lists the pages that have keys of their own.
func (k Keys) Busy(lane bitpage.Lane) string { return k.in(lane, "busy") }

// Expiry lists when the keys that have no TTL are due to be deleted.
func (k Keys) Expiry(lane bitpage.Lane) string { return k.in(lane, "expiry") }

// Summaries lists the lane's month summaries, each with a hash of what it was made from.
func (k Keys) Summaries(lane bitpage.Lane) string { return k.in(lane, "summaries") }

// Receipt counts the scripts of one session in the lane.
func (k Keys) Receipt(lane bitpage.Lane, token string) string {
	return k.in(lane, "receipt:"+token)
}

// Scratch is where a script puts a value for a moment.
func (k Keys) Scratch(lane bitpage.Lane, token string) string { return k.in(lane, "scratch:"+token) }

// Plain is a page's Redis bitmap. A sheet has none, and for its location this is a key that never exists.
func (k Keys) Plain(at Location) string { return k.in(at.Lane, "plain:"+at.Name) }

// Packed is the checksummed value at a location: a packed page, a sheet or a summary.
func (k Keys) Packed(at Location) string {
	if at.Sheet || strings.HasPrefix(at.Name, summaryPrefix) {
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

const summaryPrefix = "summary:"

// SummaryAt returns the location of the summary that a lane's list has under a name. Its plain key never exists.
func SummaryAt(lane bitpage.Lane, name string) Location {
	return Location{Lane: lane, Name: summaryPrefix + name}
}

// appendSummaryKeys appends a summary's key, then the packed keys of its days, their sheets, and their plain
// keys. A year of ten pages has 10,000 of these, so they are copies of the first day's in one allocation.
func (k Keys) appendSummaryKeys(keys []string, summary Summary) []string {
	keys = append(keys, k.Packed(SummaryAt(summary.Page.Lane, summary.Name())))
	days := summary.Days
	own := summary.Day(days.First, false).Location()
	packed, plain := k.Packed(own), k.Plain(own)
	sheet := k.Packed(summary.Day(days.First, true).Location())

	var all strings.Builder
	all.Grow(days.Len() * (len(packed) + len(plain) + len(sheet)))
	appendFor := func(date calendar.Date, ofFirstDay string) {
		const untilDayOfMonth = len(":d200601")
		at := len(k.prefix) + strings.Index(ofFirstDay[len(k.prefix):], ":d") + untilDayOfMonth
		start := all.Len()
		all.WriteString(ofFirstDay[:at])
		all.WriteByte('0' + byte(date/10%10))
		all.WriteByte('0' + byte(date%10))
		all.WriteString(ofFirstDay[at+2:])
		keys = append(keys, all.String()[start:])
	}
	for _, ofFirstDay := range []string{packed, sheet, plain} {
		for date := days.First; date <= days.Last; date++ {
			appendFor(date, ofFirstDay)
		}
	}
	return keys
}

// Expiring returns the keys that a member of a lane's expiry list stands for. See lua/expiry.lua.
func (k Keys) Expiring(lane bitpage.Lane, member string) []string {
	kind, place, _ := strings.Cut(member, ":")
	switch kind {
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

// connectionsTag puts all keys of connections in one hash slot.
const connectionsTag = "conn"

func (k Keys) ofConnections(name string) string {
	return k.prefix + ":{" + connectionsTag + "}:" + name
}

// ConnectionState is the hash that describes the connections and each holder.
func (k Keys) ConnectionState() string { return k.ofConnections("state") }

// ConnectionChanges is the stream of who has joined and left.
func (k Keys) ConnectionChanges() string { return k.ofConnections("changes") }

// ConnectedEvents lists the events to which anybody is connected.
func (k Keys) ConnectedEvents() string { return k.ofConnections("events") }

// Connected is the set of an event's connected users.
func (k Keys) Connected(event string) string { return k.ofConnections("users:" + event) }

// SharedPairs has the pairs of an event and a user that several holders have, each with the number beyond the first.
func (k Keys) SharedPairs() string { return k.ofConnections("shared") }

// Leases lists the holders by the end of their lease.
func (k Keys) Leases() string { return k.ofConnections("leases") }

// HeldBy has a holder's pairs, each with the time at which it joined.
func (k Keys) HeldBy(holder string) string { return k.ofConnections("holder:" + holder) }

// ConnectionErases has the members of the erase logs that have lately reached connections, each with a time.
func (k Keys) ConnectionErases() string { return k.ofConnections("erases") }

// ConnectionReceipt shows that one erase has reached connections, until a replica has confirmed that.
func (k Keys) ConnectionReceipt(token string) string { return k.ofConnections("receipt:" + token) }

// inArrivals names a key of the arrival groups. They share a hash tag, so that one script can count and create them.
func (k Keys) inArrivals(name string) string { return k.prefix + ":{arrivals}:" + name }

// ArrivalGroups is the set of the names of the arrival groups.
func (k Keys) ArrivalGroups() string { return k.inArrivals("groups") }

// ArrivalGroup is the hash that describes an arrival group.
func (k Keys) ArrivalGroup(name string) string { return k.inArrivals("group:" + name) }

// ArrivalStream has a group's arrivals that are not yet acknowledged.
func (k Keys) ArrivalStream(name string) string { return k.inArrivals("stream:" + name) }

// ArrivalRecord is who has lately been announced to a group.
func (k Keys) ArrivalRecord(name string) string { return k.inArrivals("announced:" + name) }

// cureFor says what to do about a key that cannot be used. Its content is gone
// already, so each cure ends in a repair or a warning, never in a wrong answer.
func cureFor(key string) string {
	_, tagged, _ := strings.Cut(key, "{")
	lane, name, _ := strings.Cut(tagged, "}:")
	kind, _, _ := strings.Cut(name, ":")
	return cureForKind(lane, kind) + ", and keep other programs out of this prefix"
}

func cureForKind(lane, kind string) string {
	const restoreOr = "restore it from a backup, or "
	if lane == connectionsTag {
		return "delete it, so that rollcall rebuilds the connections"
	}
	if lane == "arrivals" && kind != "groups" {
		return "delete it and then its arrival group, which the next call creates anew"
	}
	switch kind {
	case "pages", "events", "ordinals":
		return "delete it, so that rollcall rebuilds it"
	case "plain", "packed", "sheet", "journal":
		return restoreOr + "delete it and accept that replies which reach back to it warn data_lost"
	case "expiry":
		return "delete it, and then any keys of its lane that have no TTL and are past their retention"
	case "erased":
		return restoreOr + "delete it and erase the same users again once every spool is delivered"
	case "unpacked", "receipt", "busy", "erasing_from", "reclaiming", "summary", "summaries":
		return "delete it"
	}
	if kind == "state" && lane == bitpage.MetaLane.String() {
		return restoreOr + "delete it while every process has the namespace's --zone and --keep flags"
	}
	if strings.HasPrefix(lane, "n") { // a part of a dictionary would give one user two places, or two users one
		return restoreOr + "delete it together with all keys that have the same {" + lane +
			"}, never alone, and accept that replies warn data_lost"
	}
	return "delete it"
}
