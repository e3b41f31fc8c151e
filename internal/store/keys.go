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

// format is the version of what this package stores. Old keys outlive a
// release: docs/storage.md describes them and a golden test pins them.
const format = "1"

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

func (k Keys) PlainIndex(lane bitpage.Lane) string { return k.in(lane, "unpacked") }
func (k Keys) Ordinals(lane bitpage.Lane) string   { return k.in(lane, "ordinals") }
func (k Keys) Names(lane bitpage.Lane) string      { return k.in(lane, "names") }
func (k Keys) Erasing(lane bitpage.Lane) string    { return k.in(lane, "erasing") }
func (k Keys) EraseLog(lane bitpage.Lane) string   { return k.in(lane, "erased") }

func (k Keys) Plain(at Location) string  { return k.in(at.Lane, "plain:"+at.Name) }
func (k Keys) Packed(at Location) string { return k.in(at.Lane, "packed:"+at.Name) }

// Ref names one page of one bucket of one event.
type Ref struct {
	Event  string
	Page   bitpage.Page
	Bucket calendar.Bucket
}

// Source is one event's users during a stretch of time.
type Source struct {
	Event string
	calendar.Cover
}

// Location is the part that a page's two keys share.
type Location struct {
	Lane bitpage.Lane
	Name string
}

// Location names the page's keys.
func (r Ref) Location() Location {
	name := make([]byte, 0, 24+len(r.Event))
	name = append(name, "mhd"[r.Bucket.Tier])
	date := int64(r.Bucket.Date)
	if r.Bucket.Tier == calendar.Day {
		name = strconv.AppendInt(name, date, 10)
	} else {
		name = time.Unix(r.Bucket.Start, 0).UTC().AppendFormat(name, "20060102T1504")
	}
	name = strconv.AppendInt(append(name, ':'), int64(r.Page.Number), 10)
	return Location{r.Page.Lane, string(append(append(name, ':'), r.Event...))}
}

// LaneField is the meta's field for a lane's epoch.
func LaneField(lane bitpage.Lane) string { return "lane:" + lane.String() }

// pageField is the registry's field for a page.
func pageField(page bitpage.Page) string {
	return page.Lane.String() + ":" + strconv.Itoa(int(page.Number))
}

func parsePageField(field string) (bitpage.Page, bool) {
	tag, digits, _ := strings.Cut(field, ":")
	number, err := strconv.ParseUint(digits, 10, 16)
	for lane := range bitpage.Lanes {
		if lane.String() == tag {
			return bitpage.Page{Lane: lane, Number: uint16(number)}, err == nil
		}
	}
	return bitpage.Page{}, false
}

// cureFor says what to do about a key that cannot be used. Its content is gone
// already, so each cure ends in a repair or a warning, never in a wrong answer.
func cureFor(key string) string {
	const keepOut = ", and keep other programs out of this prefix"
	_, tagged, _ := strings.Cut(key, "{")
	lane, name, _ := strings.Cut(tagged, "}:")
	switch kind, _, _ := strings.Cut(name, ":"); {
	case kind == "pages" || kind == "events":
		return "delete it, so that rollcall rebuilds it" + keepOut
	case kind == "plain" || kind == "packed":
		return "restore it from a backup, or delete it and accept that replies which reach back to it warn data_lost" + keepOut
	case kind == "erased":
		return "restore it from a backup, or delete it and erase the same users again once every spool is delivered" + keepOut
	case kind == "state" && lane == bitpage.MetaLane.String():
		return "restore it from a backup, or delete it while every process has the namespace's --zone and --keep flags" + keepOut
	case strings.HasPrefix(lane, "n") && kind != "unpacked" && kind != "receipt":
		// A part of a dictionary would give one user two places, or two users one.
		return "restore it from a backup, or delete it together with all keys that have the same {" + lane +
			"}, never alone, and accept that replies warn data_lost" + keepOut
	}
	return "delete it" + keepOut
}
