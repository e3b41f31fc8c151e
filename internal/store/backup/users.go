package backup

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/write"
)

// erasedSince is who must not come back: those erased since the backup began.
type erasedSince struct {
	// users has, by an erase log's text for a user, the events that they were erased from. "" is all.
	users   [allLanes]map[string][]string
	dropped map[string]bool
}

func (e *erasedSince) note(entry logEntry) {
	user, event, _ := strings.Cut(strings.Clone(entry.member), ":")
	if e.dropped == nil {
		e.dropped = map[string]bool{}
	}
	if e.users[entry.lane] == nil {
		e.users[entry.lane] = map[string][]string{}
	}
	if user == "" {
		e.dropped[event] = true
	} else {
		e.users[entry.lane][user] = append(e.users[entry.lane][user], event)
	}
}

// pageUsers says what the offsets of a backup's current page stand for. It leaves
// the names in the backup, so it takes at most 12 bytes for each offset.
type pageUsers struct {
	backup    io.ReaderAt
	page      bitpage.Page
	nameSpans []nameSpan

	// The rest holds while the lane's erase stamp stays as it is.
	eraseVersion string
	// checked is the offsets that have been compared with the erase log, and
	// gone those of them that it has, by event.
	checked roaring.Bitmap
	gone    map[string]*roaring.Bitmap
	// ordinals has the target's ordinal for each offset in resolved.
	resolved roaring.Bitmap
	ordinals []uint32
}

func (t *pageUsers) turnTo(page bitpage.Page) {
	t.page, t.nameSpans = page, t.nameSpans[:0]
	t.forget()
}

func (t *pageUsers) forget() {
	t.checked.Clear()
	t.resolved.Clear()
	t.gone = map[string]*roaring.Bitmap{}
}

func (t *pageUsers) noteName(offset uint32, at nameSpan) { t.nameSpans = put(t.nameSpans, offset, at) }

func put[T any](values []T, index uint32, value T) []T {
	if missing := int(index) + 1 - len(values); missing > 0 {
		values = slices.Grow(values, missing)[:index+1]
	}
	values[index] = value
	return values
}

var errChanged = fault.New(fault.ErrBadRequest, "the backup changed while it was being restored: restore a copy that nothing writes to")

func (t *pageUsers) id(offset uint32) (string, error) {
	if !t.page.Lane.HoldsNames() {
		return strconv.FormatUint(uint64(t.page.Base()+offset), 10), nil
	}
	name := make([]byte, t.nameSpans[offset]%(1<<lengthBits))
	if count, _ := t.backup.ReadAt(name, int64(t.nameSpans[offset]>>lengthBits)); count < len(name) || !isNameIn(t.page.Lane, string(name)) {
		return "", errChanged
	}
	return string(name), nil
}

// scrub returns the rows without the users and events that must not come back.
func (t *pageUsers) scrub(rows []fileRow, e *erasedSince) ([]fileRow, error) {
	if users := e.users[t.page.Lane]; len(users) > 0 {
		fresh := roaring.AndNot(usersOf(rows), &t.checked)
		for offset := range roaring.Values(fresh) {
			id, err := t.id(offset)
			if err != nil {
				return nil, err
			}
			for _, event := range users[store.EraseLogMember(id, "")] {
				if t.gone[event] == nil {
					t.gone[event] = roaring.New()
				}
				t.gone[event].Add(offset)
			}
		}
		t.checked.Or(fresh)
	}
	scrubbed := make([]fileRow, 0, len(rows))
	for _, r := range rows {
		for _, gone := range [...]*roaring.Bitmap{t.gone[""], t.gone[r.event]} {
			if gone != nil {
				r.users = roaring.AndNot(r.users, gone)
			}
		}
		if !e.dropped[r.event] {
			scrubbed = append(scrubbed, r)
		}
	}
	return scrubbed, nil
}

// translate returns the rows as the target's pages, and gives their names ordinals there.
func (t *pageUsers) translate(ctx context.Context, w *write.Writer, rows []fileRow) (translated []write.Row, err error) {
	err = t.eachUnresolved(rows, func(offsets []uint32, names []string) error {
		ordinals, err := w.Ordinals(ctx, names)
		for i, ordinal := range ordinals {
			t.ordinals = put(t.ordinals, offsets[i], ordinal)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, r := range rows {
		if !t.page.Lane.HoldsNames() || r.users.IsEmpty() {
			translated = append(translated, write.Row{Event: r.event, Bucket: r.bucket, Page: t.page, Users: r.users})
			continue
		}
		ordinals := r.users.ToArray()
		for i, offset := range ordinals {
			ordinals[i] = t.ordinals[offset]
		}
		for slices.Sort(ordinals); len(ordinals) > 0; {
			page, count := bitpage.BitIn(t.page.Lane, ordinals[0]).Page, 0
			for ; count < len(ordinals) && ordinals[count]-page.Base() < bitpage.Bits; count++ {
				ordinals[count] -= page.Base()
			}
			translated = append(translated, write.Row{Event: r.event, Bucket: r.bucket, Page: page, Users: roaring.BitmapOf(ordinals[:count]...)})
			ordinals = ordinals[count:]
		}
	}
	return translated, nil
}

// eachUnresolved calls use with the rows' names that it has not had yet, a few at a time.
func (t *pageUsers) eachUnresolved(rows []fileRow, use func(offsets []uint32, names []string) error) (err error) {
	if !t.page.Lane.HoldsNames() {
		return nil
	}
	for offsets := range slices.Chunk(roaring.AndNot(usersOf(rows), &t.resolved).ToArray(), namesPerStep) {
		names := make([]string, len(offsets))
		for i, offset := range offsets {
			if names[i], err = t.id(offset); err != nil {
				return err
			}
		}
		if err := use(offsets, names); err != nil {
			return err
		}
		t.resolved.AddMany(offsets)
	}
	return nil
}
