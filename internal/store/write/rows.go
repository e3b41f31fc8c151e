package write

import (
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// Row is users for one page of one bucket alone, as a restore has them.
// A row without users only registers its event.
type Row struct {
	Event  string
	Bucket calendar.Bucket
	Page   bitpage.Page
	Users  *roaring.Bitmap
}

// Ordinals finds or allocates the ordinals of some names, for rows. They stay right until
// a Sync finds a loss, or a new erase version in their lane.
func (w *Writer) Ordinals(ctx context.Context, names []string) ([]uint32, error) {
	resolved := w.resolve(ctx, []buffer.Entry{{Users: ident.UsersOf(names...)}})
	ordinals := make([]uint32, len(names))
	for i, name := range names {
		bit, known := resolved.bits[name]
		if !known {
			return nil, cmp.Or(resolved.errOf(name), fault.New(fault.ErrLimitExceeded,
				"the dictionary is at its limit of %d names, so only a part was restored: raise --max-names and restore again",
				resolved.mostNames))
		}
		ordinals[i] = bit.Page.Base() + bit.Offset
	}
	return ordinals, nil
}

// WriteRows ORs each row into its bucket and no other, and folds what it has left in journals.
// After an error, any of them may be missing. Sync must have succeeded once before.
func (w *Writer) WriteRows(ctx context.Context, rows []Row) (err error) {
	var unfolded bitpage.LaneSet
	pageWrites := make([]*pageWrite, len(rows))
	withUsers := make([]*pageWrite, 0, len(rows))
	for i, row := range rows {
		buckets := [len(calendar.Tiers)]calendar.Bucket{calendar.Day: {Date: row.Bucket.Date}} // the registry goes by it
		buckets[row.Bucket.Tier] = row.Bucket
		pageWrites[i] = &pageWrite{
			entry:    &buffer.Entry{Event: row.Event},
			minute:   row.Bucket.Start,
			buckets:  &buckets,
			tiers:    journal.TierSet(row.Bucket.Tier),
			page:     row.Page,
			offsets:  row.Users,
			inSheets: row.Users.GetCardinality() < bitpage.BusyUsers,
		}
		if row.Users.IsEmpty() {
			continue
		}
		withUsers = append(withUsers, pageWrites[i])
		if pageWrites[i].inSheets {
			unfolded |= row.Page.Lane.Set()
		}
	}
	w.registerPages(ctx, pageWrites)
	w.send(ctx, w.bucketWritesOf(withUsers, w.store.Now()))
	w.noteOpenedLanes(ctx)
	_ = w.recordLoss(ctx) // or else the next Sync does
	for _, p := range pageWrites {
		err = redisrun.Worst(err, p.err)
	}
	if err != nil || unfolded == 0 {
		return err
	}
	return w.config.Fold(ctx, unfolded)
}
