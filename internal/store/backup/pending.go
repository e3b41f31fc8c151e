package backup

import (
	"context"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
)

// writePending writes the marks that Redis did not take, on pages of their own.
func (b *backupRun) writePending(ctx context.Context) error {
	if len(b.config.Pending) == 0 {
		return nil
	}
	erasures, err := b.store.ErasuresSince(ctx, buffer.FirstBegun(b.config.Pending, time.Now()))
	if err != nil {
		return err
	}
	entries := erasures.Scrub(b.config.Pending)
	byPage := map[bitpage.Page][]fileRow{}
	for _, entry := range entries {
		for page, users := range bitpage.Split(entry.Users) {
			byPage[page] = append(byPage[page], b.rowsOf(entry, users)...)
		}
	}
	for page, rows := range byPage {
		b.out.page(page)
		b.out.rows(rows)
	}
	for lane := range (bitpage.AllLanes &^ bitpage.SmallIDLanes).All() {
		b.writePendingNames(lane, entries)
	}
	return b.out.err
}

// writePendingNames numbers a lane's names as they come, since they may have no ordinals.
func (b *backupRun) writePendingNames(lane bitpage.Lane, entries []buffer.Entry) {
	var offsets map[string]uint32
	for _, entry := range entries {
		users := roaring.New()
		for name := range entry.Users.Names {
			if bitpage.NameLane(name) != lane {
				continue
			}
			if offsets == nil || len(offsets) == bitpage.Bits {
				b.out.rows(b.rowsOf(entry, users))
				b.out.page(bitpage.Page{Lane: lane})
				offsets = map[string]uint32{}
				users = roaring.New()
			}
			if _, named := offsets[name]; !named {
				offset := uint32(len(offsets))
				offsets[name] = offset
				b.out.name(offset, name)
			}
			users.Add(offsets[name])
		}
		b.out.rows(b.rowsOf(entry, users))
	}
}

func (b *backupRun) rowsOf(entry buffer.Entry, users *roaring.Bitmap) (rows []fileRow) {
	if users.IsEmpty() {
		return nil
	}
	cal := b.inventory.Metadata.Policy.Calendar
	if entry.Dated {
		return []fileRow{{entry.Event, cal.Day(entry.Date()), users}}
	}
	for _, bucket := range cal.Buckets(entry.Minute) {
		rows = append(rows, fileRow{entry.Event, bucket, users})
	}
	return rows
}
