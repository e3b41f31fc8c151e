package backup

import (
	"context"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
)

// writePending writes the marks that Redis did not take, on pages of their own.
func (s *backupRun) writePending(ctx context.Context) error {
	if len(s.Pending) == 0 {
		return nil
	}
	erasures, err := s.Store.ErasuresSince(ctx, buffer.FirstBegun(s.Pending, time.Now()))
	if err != nil {
		return err
	}
	entries, byPage := erasures.Scrub(s.Pending), map[bitpage.Page][]fileRow{}
	for _, entry := range entries {
		for page, users := range bitpage.Split(entry.Users) {
			byPage[page] = append(byPage[page], s.rowsOf(entry, users)...)
		}
	}
	for page, rows := range byPage {
		s.out.page(page)
		s.out.rows(rows)
	}
	for lane := range (bitpage.AllLanes &^ bitpage.SmallIDLanes).All() {
		s.writePendingNames(lane, entries)
	}
	return s.out.err
}

// writePendingNames numbers a lane's names as they come, since they may have no ordinals.
func (s *backupRun) writePendingNames(lane bitpage.Lane, entries []buffer.Entry) {
	var offsets map[string]uint32
	for _, entry := range entries {
		users := roaring.New()
		for name := range entry.Users.Names {
			if bitpage.NameLane(name) != lane {
				continue
			}
			if offsets == nil || len(offsets) == bitpage.Bits {
				s.out.rows(s.rowsOf(entry, users))
				s.out.page(bitpage.Page{Lane: lane})
				offsets, users = map[string]uint32{}, roaring.New()
			}
			if _, named := offsets[name]; !named {
				offset := uint32(len(offsets))
				offsets[name] = offset
				s.out.name(offset, name)
			}
			users.Add(offsets[name])
		}
		s.out.rows(s.rowsOf(entry, users))
	}
}

func (s *backupRun) rowsOf(entry buffer.Entry, users *roaring.Bitmap) (rows []fileRow) {
	if users.IsEmpty() {
		return nil
	}
	for _, bucket := range s.inventory.Metadata.Policy.Calendar.Buckets(entry.Minute) {
		rows = append(rows, fileRow{entry.Event, bucket, users})
	}
	return rows
}
