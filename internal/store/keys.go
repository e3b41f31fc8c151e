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

// keys names every key of a namespace. A prefix has no braces and an event
// comes last, so no two namespaces or events can spell the same key.
type keys struct{ prefix string }

// CheckPrefix says why the text cannot start a namespace's keys, or returns nil.
func CheckPrefix(prefix string) error {
	if prefix == "" || len(prefix) > maxPrefixBytes || !utf8.ValidString(prefix) ||
		strings.ContainsAny(prefix, "{}") || strings.ContainsFunc(prefix, unicode.IsControl) {
		return fault.New(fault.ErrBadRequest, "--prefix %.140q cannot start a key: use 1 to %d bytes of text without braces", prefix, maxPrefixBytes)
	}
	return nil
}

func (k keys) in(lane bitpage.Lane, name string) string {
	return k.prefix + ":{" + lane.String() + "}:" + name
}

// state is the lane's marker. For the meta lane it is the meta itself.
func (k keys) state(lane bitpage.Lane) string { return k.in(lane, "state") }

func (k keys) meta() string                 { return k.state(bitpage.MetaLane) }
func (k keys) events() string               { return k.in(bitpage.MetaLane, "events") }
func (k keys) registry(event string) string { return k.in(bitpage.MetaLane, "pages:"+event) }

func (k keys) receipt(lane bitpage.Lane, process string) string {
	return k.in(lane, "receipt:"+process)
}

func (k keys) scratch(lane bitpage.Lane, token string) string { return k.in(lane, "scratch:"+token) }

func (k keys) plainIndex(lane bitpage.Lane) string { return k.in(lane, "unpacked") }
func (k keys) ordinals(lane bitpage.Lane) string   { return k.in(lane, "ordinals") }
func (k keys) names(lane bitpage.Lane) string      { return k.in(lane, "names") }
func (k keys) erasing(lane bitpage.Lane) string    { return k.in(lane, "erasing") }
func (k keys) eraseLog(lane bitpage.Lane) string   { return k.in(lane, "erased") }

func (k keys) plain(at location) string  { return k.in(at.lane, "plain:"+at.name) }
func (k keys) packed(at location) string { return k.in(at.lane, "packed:"+at.name) }

// Ref names one page of one bucket of one event.
type Ref struct {
	Event  string
	Page   bitpage.Page
	Bucket calendar.Bucket
}

// location is the part that a page's two keys share.
type location struct {
	lane bitpage.Lane
	name string
}

func (r Ref) location() location {
	name := make([]byte, 0, 24+len(r.Event))
	name = append(name, "mhd"[r.Bucket.Tier])
	date := int64(r.Bucket.Date)
	if r.Bucket.Tier == calendar.Day {
		name = strconv.AppendInt(name, date, 10)
	} else {
		name = time.Unix(r.Bucket.Start, 0).UTC().AppendFormat(name, "20060102T1504")
	}
	name = strconv.AppendInt(append(name, ':'), int64(r.Page.Number), 10)
	return location{r.Page.Lane, string(append(append(name, ':'), r.Event...))}
}

// laneField is the meta's field for a lane's epoch.
func laneField(lane bitpage.Lane) string { return "lane:" + lane.String() }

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
