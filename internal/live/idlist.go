package live

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/query"
)

// IDList is some users, kept as the JSON text in which HTTP sends them. It never changes,
// so any number of streams share both the users and the work of encoding them.
// The zero value is empty.
type IDList struct {
	block *idBlock
	// skipped has the positions, in ascending order, of the block's users who are not in the list.
	skipped []uint16
}

// idBlock is the text of some IDs. Each is a JSON string with a comma after it.
type idBlock struct {
	text []byte
	ends []uint32 // of each ID's text
	// holders counts the snapshots that use the block. The lock of snapshotMemory guards it.
	holders int
}

func (b *idBlock) start(position int) uint32 {
	if position == 0 {
		return 0
	}
	return b.ends[position-1]
}

func (b *idBlock) heapBytes() int { return cap(b.text) + 4*cap(b.ends) }

// Len returns the number of users.
func (l IDList) Len() int {
	if l.block == nil {
		return 0
	}
	return len(l.block.ends) - len(l.skipped)
}

// textBytes is the size of the list's text, with that of the skipped users.
func (l IDList) textBytes() int {
	if l.block == nil {
		return 0
	}
	return len(l.block.text)
}

// Strings returns the IDs in a new slice, which is never nil.
func (l IDList) Strings() []string {
	ids := make([]string, 0, l.Len())
	for _, quoted := range l.all() {
		ids = append(ids, unquote(quoted))
	}
	return ids
}

// JSON yields the pieces of the text between the brackets of a JSON array. The caller must not change them.
func (l IDList) JSON() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		left := l.Len()
		from := 0
		for i := 0; left > 0; i++ {
			to := len(l.block.ends)
			if i < len(l.skipped) {
				to = int(l.skipped[i])
			}
			piece := l.block.text[l.block.start(from):l.block.start(to)]
			left -= to - from
			if left == 0 {
				piece = piece[:len(piece)-1] // the last comma
			}
			if !yield(piece) {
				return
			}
			from = to + 1
		}
	}
}

// all yields each user's position in the block, and their ID as a JSON string.
func (l IDList) all() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		if l.block == nil {
			return
		}
		skipped := l.skipped
		for position, end := range l.block.ends {
			if len(skipped) > 0 && int(skipped[0]) == position {
				skipped = skipped[1:]
			} else if !yield(position, l.block.text[l.block.start(position):end-1]) {
				return
			}
		}
	}
}

// without returns the list less the users whose quoted IDs are keys of the map. It shares the list's text.
func (l IDList) without(users map[string]bool) IDList {
	var more []uint16
	for position, quoted := range l.all() {
		if _, found := users[string(quoted)]; found {
			more = append(more, uint16(position))
		}
	}
	if len(more) > 0 {
		l.skipped = slices.Concat(l.skipped, more)
		slices.Sort(l.skipped)
	}
	return l
}

// listBuilder collects users into lists.
type listBuilder struct {
	// limit is the most users in one list, or 0 for any number.
	limit int
	lists []IDList
	text  []byte
	ends  []uint32
}

// addSorted adds the small IDs in ascending order and then the names. It sorts the caller's slices.
func (b *listBuilder) addSorted(ids query.IDs) {
	slices.Sort(ids.Small)
	slices.Sort(ids.Names)
	var quoted []byte
	for _, id := range ids.Small {
		quoted = strconv.AppendUint(append(quoted[:0], '"'), uint64(id), 10)
		quoted = append(quoted, '"')
		b.add(quoted)
	}
	for _, name := range ids.Names {
		quoted = appendQuoted(quoted[:0], name)
		b.add(quoted)
	}
}

func (b *listBuilder) add(quoted []byte) {
	b.text = append(append(b.text, quoted...), ',')
	b.ends = append(b.ends, uint32(len(b.text)))
	if len(b.ends) == b.limit {
		b.finish()
	}
}

// finish ends the current list, and returns all the lists. None is empty.
func (b *listBuilder) finish() []IDList {
	if len(b.ends) > 0 {
		// The copies have no room to spare.
		b.lists = append(b.lists, IDList{block: &idBlock{text: bytes.Clone(b.text), ends: slices.Clone(b.ends)}})
		b.text, b.ends = b.text[:0], b.ends[:0]
	}
	return b.lists
}

// listOf returns the users in one list. It sorts the caller's slices.
func listOf(ids query.IDs) IDList {
	if ids.Len() == 0 {
		return IDList{}
	}
	var builder listBuilder
	builder.addSorted(ids)
	return builder.finish()[0]
}

func appendQuoted(text []byte, id string) []byte {
	if strings.ContainsFunc(id, mayNeedEscape) {
		quoted, _ := json.Marshal(id) // which cannot fail for a string
		return append(text, quoted...)
	}
	text = append(append(text, '"'), id...)
	return append(text, '"')
}

func mayNeedEscape(char rune) bool {
	return char < ' ' || char > '~' || char == '"' || char == '\\' || char == '<' || char == '>' || char == '&'
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var id string
	_ = json.Unmarshal(quoted, &id) // appendQuoted has made it
	return id
}
