package query

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// maxCursorBytes holds the most terms and groups with the longest names, even if JSON escapes each character.
const maxCursorBytes = 96 << 10

// listCursor is where a listing stands. It pins the first page's events, filter, edges
// and count, and the dictionary as it was then.
//
// A listing has the small IDs, then the names that had an ordinal on the first
// page, by ordinal, then the late names, by spelling. No user moves within
// that order, however many flushes happen between pages.
type listCursor struct {
	Terms    []pinnedTerm          `json:"s"`
	All      int                   `json:"a"`
	Any      int                   `json:"y,omitempty"`
	Filter   *Filter               `json:"g,omitempty"`
	Count    int                   `json:"c"`
	Versions *store.LatestVersions `json:"h,omitempty"`
	Next     listPosition          `json:"n"`
}

type pinnedTerm struct {
	Event    string            `json:"e"`
	Start    int64             `json:"f"`
	End      int64             `json:"t"`
	MinSteps calendar.MinSteps `json:"q,omitzero"`
}

// listPosition is the first user of a listing's page.
type listPosition struct {
	Lane   bitpage.Lane `json:"l,omitempty"`
	Number uint16       `json:"p,omitempty"`
	Offset uint32       `json:"o,omitempty"`
	Late   string       `json:"n,omitempty"` // if set, the others mean nothing
}

func (p listPosition) page() bitpage.Page { return bitpage.Page{Lane: p.Lane, Number: p.Number} }

// firstCursor returns the cursor that a listing's first page ends with.
func firstCursor(r *Reading, f formula, count int, next listPosition) listCursor {
	c := listCursor{All: f.all, Any: f.any, Count: count, Next: next}
	if !r.attempt.filter.IsZero() {
		c.Filter = new(r.attempt.filter)
	}
	versions := r.dictionary.LatestVersions()
	if versions != (store.LatestVersions{}) {
		c.Versions = &versions
	}
	for i, source := range f.sources {
		term := pinnedTerm{Event: source.Event, Start: source.Start, End: source.End, MinSteps: f.minSteps[i].min}
		c.Terms = append(c.Terms, term)
	}
	return c
}

// versions returns those of the dictionary on the first page.
func (c listCursor) versions() *store.LatestVersions {
	if c.Versions == nil {
		return &store.LatestVersions{}
	}
	return c.Versions
}

func (c listCursor) filter() Filter {
	if c.Filter == nil {
		return Filter{}
	}
	return *c.Filter
}

// filteredPrefix is not base64. So a process that knows no filters refuses the cursor, where it would list too many users.
const filteredPrefix = "~"

func (c listCursor) String() string {
	if c.Filter != nil {
		return filteredPrefix + encodeCursor(c)
	}
	return encodeCursor(c)
}

// encodeCursor ends in a checksum, so that a mangled cursor is an error and not another listing.
func encodeCursor(cursor any) string {
	text, _ := json.Marshal(cursor) // plain fields cannot fail
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(text, crc32.ChecksumIEEE(text)))
}

// decodeCursor reports whether the text is one that encodeCursor has made.
func decodeCursor(text string, cursor any) bool {
	if len(text) > maxCursorBytes {
		return false
	}
	bytes, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(bytes) < crc32.Size {
		return false
	}
	body, sum := bytes[:len(bytes)-crc32.Size], bytes[len(bytes)-crc32.Size:]
	return crc32.ChecksumIEEE(body) == binary.BigEndian.Uint32(sum) && json.Unmarshal(body, cursor) == nil
}

func parseCursor(text string) (listCursor, error) {
	var c listCursor
	if !decodeCursor(strings.TrimPrefix(text, filteredPrefix), &c) || !c.isValid() {
		return listCursor{}, fault.New(fault.ErrBadRequest,
			"cursor %.40q is not one that rollcall gave: pass next_cursor on unchanged", text)
	}
	return c, nil
}

func (c listCursor) isValid() bool {
	for _, term := range c.Terms {
		if ident.CheckSelector(term.Event) != nil {
			return false
		}
	}
	terms := len(c.Terms)
	isSegment := c.All >= 0 && c.All <= terms && c.Any >= 0 && c.Any <= terms-c.All && c.All+c.Any > 0
	return isSegment && terms <= MaxTerms && c.Count >= 0 && c.Next.Lane < bitpage.Lanes
}

// resume returns the formula that a cursor pins. It fails if the buckets at its edges have expired.
func (a *Attempt) resume(c listCursor) (formula, error) {
	f := formula{all: c.All, any: c.Any}
	for _, term := range c.Terms {
		cover, err := a.Calendar.Resume(calendar.Span{Start: term.Start, End: term.End}, a.Now)
		if err != nil {
			return formula{}, err
		}
		if err := f.add(a, store.Source{Event: term.Event, Cover: cover}, term.MinSteps); err != nil {
			return formula{}, err
		}
	}
	return f, nil
}

// CursorPins returns the events and the filter that a cursor pins.
func CursorPins(text string) ([]string, Filter, error) {
	if c, isConnected := ParseConnectedCursor(text); isConnected {
		return []string{c.Event}, c.Filter, nil
	}
	c, err := parseCursor(text)
	events := make([]string, len(c.Terms))
	for i, term := range c.Terms {
		events[i] = term.Event
	}
	return events, c.filter(), err
}
