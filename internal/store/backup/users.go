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

// erasedSince is the users and events that have been erased since the backup began, and must not come back.
type erasedSince struct {
	// users has, by an erase log's text for a user, the events that they were erased from. "" is all.
	users   [allLanes]map[string][]string
	dropped map[string]bool
}

func (e *erasedSince) note(entry store.EraseLogEntry) {
	user, event, _ := strings.Cut(strings.Clone(entry.Member), ":")
	if e.dropped == nil {
		e.dropped = map[string]bool{}
	}
	if e.users[entry.Lane] == nil {
		e.users[entry.Lane] = map[string][]string{}
	}
	if user == "" {
		e.dropped[event] = true
	} else {
		e.users[entry.Lane][user] = append(e.users[entry.Lane][user], event)
	}
}

// pageUsers says which users the offsets of a backup's current page stand for. It leaves
// the names in the backup, so it takes at most 12 bytes for each offset.
type pageUsers struct {
	backup    io.ReaderAt
	page      bitpage.Page
	nameSpans []nameSpan

	// The rest holds while the lane's erase version stays as it is.
	eraseVersion string
	// checked is the offsets that have been compared with the erase log, and
	// gone those of them that it has, by event.
	checked roaring.Bitmap
	gone    map[string]*roaring.Bitmap
	// ordinals has the target's ordinal for each offset in resolved.
	resolved roaring.Bitmap
	ordinals []uint32
}

func (u *pageUsers) turnTo(page bitpage.Page) {
	u.page = page
	u.nameSpans = u.nameSpans[:0]
	u.forget()
}

func (u *pageUsers) forget() {
	u.checked.Clear()
	u.resolved.Clear()
	u.gone = map[string]*roaring.Bitmap{}
}

func (u *pageUsers) noteName(offset uint32, at nameSpan) { u.nameSpans = put(u.nameSpans, offset, at) }

// put sets an element, and first lengthens the slice if it is too short.
func put[T any](values []T, index uint32, value T) []T {
	if missing := int(index) + 1 - len(values); missing > 0 {
		values = slices.Grow(values, missing)[:index+1]
	}
	values[index] = value
	return values
}

var errChanged = fault.New(fault.ErrBadRequest,
	"the backup changed while it was being restored: restore a copy that nothing writes to")

// id returns the ID of the user at an offset.
func (u *pageUsers) id(offset uint32) (string, error) {
	if !u.page.Lane.HoldsNames() {
		return strconv.FormatUint(uint64(u.page.Base()+offset), 10), nil
	}
	name := make([]byte, u.nameSpans[offset]%(1<<lengthBits))
	count, _ := u.backup.ReadAt(name, int64(u.nameSpans[offset]>>lengthBits)) // the count shows any error
	if count < len(name) || !isNameIn(u.page.Lane, string(name)) {
		return "", errChanged
	}
	return string(name), nil
}

// scrub returns the rows without the users and events that must not come back.
func (u *pageUsers) scrub(rows []fileRow, e *erasedSince) ([]fileRow, error) {
	if users := e.users[u.page.Lane]; len(users) > 0 {
		fresh := roaring.AndNot(usersOf(rows), &u.checked)
		for offset := range roaring.Values(fresh) {
			id, err := u.id(offset)
			if err != nil {
				return nil, err
			}
			for _, event := range users[store.EraseLogMember(id, "")] {
				if u.gone[event] == nil {
					u.gone[event] = roaring.New()
				}
				u.gone[event].Add(offset)
			}
		}
		u.checked.Or(fresh)
	}
	scrubbed := make([]fileRow, 0, len(rows))
	for _, r := range rows {
		for _, gone := range [...]*roaring.Bitmap{u.gone[""], u.gone[r.event]} {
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
func (u *pageUsers) translate(ctx context.Context, w *write.Writer, rows []fileRow) (translated []write.Row, err error) {
	err = u.eachUnresolved(rows, func(offsets []uint32, names []string) error {
		ordinals, err := w.Ordinals(ctx, names)
		for i, ordinal := range ordinals {
			u.ordinals = put(u.ordinals, offsets[i], ordinal)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, r := range rows {
		if !u.page.Lane.HoldsNames() || r.users.IsEmpty() {
			translated = append(translated, write.Row{Event: r.event, Bucket: r.bucket, Page: u.page, Users: r.users})
			continue
		}
		ordinals := r.users.ToArray()
		for i, offset := range ordinals {
			ordinals[i] = u.ordinals[offset]
		}
		slices.Sort(ordinals)
		for len(ordinals) > 0 {
			page := bitpage.BitIn(u.page.Lane, ordinals[0]).Page
			count := 0
			for ; count < len(ordinals) && ordinals[count]-page.Base() < bitpage.Bits; count++ {
				ordinals[count] -= page.Base()
			}
			users := roaring.BitmapOf(ordinals[:count]...)
			translated = append(translated, write.Row{Event: r.event, Bucket: r.bucket, Page: page, Users: users})
			ordinals = ordinals[count:]
		}
	}
	return translated, nil
}

// eachUnresolved calls use with the rows' names that it has not had yet, a few at a time.
func (u *pageUsers) eachUnresolved(rows []fileRow, use func(offsets []uint32, names []string) error) (err error) {
	if !u.page.Lane.HoldsNames() {
		return nil
	}
	for offsets := range slices.Chunk(roaring.AndNot(usersOf(rows), &u.resolved).ToArray(), namesPerStep) {
		names := make([]string, len(offsets))
		for i, offset := range offsets {
			names[i], err = u.id(offset)
			if err != nil {
				return err
			}
		}
		if err := use(offsets, names); err != nil {
			return err
		}
		u.resolved.AddMany(offsets)
	}
	return nil
}
