package cli

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/calendar"
)

// importBatchRows is the most rows in a request. That fits the server's 8 MiB for all but
// the longest IDs and events. A request that is too large is halved.
const importBatchRows = 10_000

// rowBatch is rows that follow each other in a file, grouped by the buckets that they go into.
type rowBatch struct {
	groups      []marksRequest
	rows        int
	first, last importer.LogRow

	indexes  map[groupKey]int
	lastSlot time.Time
}

type groupKey struct {
	event string
	slot  time.Time
	// date is 0, but for a day that has yet to begin in the namespace's zone.
	date calendar.Date
}

// request returns the group's request, without IDs.
func (k groupKey) request() marksRequest {
	if k.date != 0 {
		return marksRequest{Event: k.event, On: k.date.Text()}
	}
	return marksRequest{Event: k.event, At: k.slot.Format(time.RFC3339)}
}

func newRowBatch() *rowBatch { return &rowBatch{indexes: map[groupKey]int{}} }

func (b *rowBatch) add(row importer.LogRow, namespace importer.Namespace) {
	if b.rows == 0 {
		b.first = row
	}
	// Logs are mostly in order, and finding a slot is slow.
	if b.rows == 0 || calendar.MinuteOf(row.At) != calendar.MinuteOf(b.last.At) {
		b.lastSlot = namespace.Slot(row.At)
	}
	key := groupKey{event: row.Event, slot: b.lastSlot}
	if row.At.Equal(key.slot) { // no other time starts a day, so most rows need not read the clock
		key.date = namespace.DateAhead(row.At)
	}
	index, known := b.indexes[key]
	if !known {
		index = len(b.groups)
		b.indexes[key] = index
		b.groups = append(b.groups, key.request())
	}
	b.groups[index].IDs = append(b.groups[index].IDs, row.ID)
	b.rows++
	b.last = row
}

// cutMarks returns the groups' first IDs, up to limit of them, and the rest.
func cutMarks(groups []marksRequest, limit int) (first, rest []marksRequest, count int) {
	for i, group := range groups {
		if room := limit - count; len(group.IDs) > room {
			first = slices.Clone(groups[:i])
			rest = slices.Clone(groups[i:])
			rest[0].IDs = group.IDs[room:]
			if room > 0 {
				group.IDs = group.IDs[:room]
				first = append(first, group)
			}
			return first, rest, limit
		}
		count += len(group.IDs)
	}
	return groups, nil, count
}
