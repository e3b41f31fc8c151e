package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
)

// namesPerStep is how many names are in memory at a time.
const namesPerStep = 8192

// WriteConfig is a namespace to back up.
type WriteConfig struct {
	Store     *store.Store
	Compactor *compact.Compactor
	Admin     *admin.Admin
	// Pending is the marks that this process could not deliver.
	Pending []buffer.Entry
}

// backupRun is one backup.
type backupRun struct {
	WriteConfig
	lanes      *laneSessions
	out        *encoder
	inventory  *store.Inventory
	dictionary store.Dictionary
	// hasRows has each event of the registry.
	hasRows     map[string]bool
	done, total int64
}

// Write writes every mark that Redis had when it began, and perhaps later ones.
// After an error the stream lacks its end marker. Nothing is written until Redis has answered.
func Write(ctx context.Context, w io.Writer, source WriteConfig) error {
	s := &backupRun{WriteConfig: source, lanes: newLaneSessions(source.Store)}
	return explain(s.run(ctx, w), "Redis lost writes while the backup ran, so it is incomplete: take it again")
}

func (s *backupRun) run(ctx context.Context, w io.Writer) error {
	header, err := s.begin(ctx)
	if err != nil {
		return err
	}
	s.out = newEncoder(w, header)
	if err := s.lanes.visit(ctx, s.out.erase); err != nil {
		return err
	}
	if err := s.writePending(ctx); err != nil {
		return err
	}
	// By the slower clock, a machine with a wrong date leaves nothing out.
	now := s.Store.SlowerClock(s.inventory.Metadata)
	isKept := func(bucket calendar.Bucket) bool { return s.inventory.Metadata.Policy.Calendar.TTL(bucket, now) > 0 }
	walk := s.inventory.Walk(store.PagesPerTrip, isKept)
	pages := s.inventory.Pages()
	s.total = int64(walk.Count(pages...))
	store.ReportProgress(ctx, 0, s.total)
	for _, page := range pages {
		if err := s.writePage(ctx, walk, page); err != nil {
			return err
		}
	}
	if err := s.writeEmptyEvents(ctx); err != nil {
		return err
	}
	return s.finish(ctx, header)
}

// begin fixes the backup's time, and brings all that came before it into pages and sheets.
func (s *backupRun) begin(ctx context.Context) (header Header, err error) {
	if _, err := s.Store.ReadMetadata(ctx); err != nil {
		return header, err
	}
	if err := s.lanes.visit(ctx, nil); err != nil {
		return header, err
	}
	first := s.lanes.of
	var unfolded bitpage.LaneSet
	for _, lane := range everyLane {
		if header.began[lane] = first[lane].laterErasesAfter; first[lane].folded < first[lane].head {
			unfolded |= lane.Set()
		}
	}
	// An erase from before that time will not be held against the backup, so its user must not be in it.
	if err := s.Admin.FinishErasing(ctx); err != nil {
		return header, err
	}
	if err := s.Compactor.Fold(ctx, unfolded); err != nil {
		return header, err
	}
	if s.inventory, err = s.Store.Inventory(ctx, ""); err != nil {
		return header, err
	} else if s.inventory.Damage != nil {
		return header, s.inventory.Damage
	}
	if s.dictionary, _, err = s.Store.LookUp(ctx, nil); err != nil {
		return header, err
	}
	// From this visit on, the receipts vouch for the folds too.
	if err := s.lanes.visit(ctx, nil); err != nil {
		return header, err
	}
	for lane := range unfolded.All() {
		if s.lanes.of[lane].folded < first[lane].head {
			return header, errUndone
		}
	}
	s.hasRows = map[string]bool{ident.DefaultEvent: false}
	for _, event := range s.inventory.Metadata.EventNames {
		if s.hasRows[event] = false; ident.CheckEvent(event) != nil {
			return header, s.Store.Redis.BadKey(s.Store.Keys.Events(), errors.New(ident.CheckEvent(event).Error()))
		}
	}
	header.Zone, header.Keep = s.inventory.Metadata.Policy.Calendar.Zone, s.inventory.Metadata.Policy.Calendar.Keep
	return header, nil
}

// pageWriter writes the rows of one page, each name before the first row that needs it.
type pageWriter struct {
	*backupRun
	page  bitpage.Page
	begun bool
	// named is the offsets that have been looked up, and nameless those among them that were erased.
	named, nameless roaring.Bitmap
}

func (s *backupRun) writePage(ctx context.Context, walk *store.KeyWalk, page bitpage.Page) error {
	p := &pageWriter{backupRun: s, page: page}
	for refs := range walk.Batches(page) {
		pages := store.NewStoredPages(refs, store.Want{})
		if err := s.Store.FetchEach(ctx, pages, func(read []*store.StoredPage) error { return p.writeTrip(ctx, read) }); err != nil {
			return err
		}
		s.done += int64(len(refs))
		store.ReportProgress(ctx, s.done, s.total)
	}
	return nil
}

func (p *pageWriter) writeTrip(ctx context.Context, read []*store.StoredPage) error {
	const rowsPerStep = 8192
	var rows []fileRow
	for i, stored := range read {
		if stored.Err != nil {
			if redisrun.CauseOf(stored.Err) == redisrun.BadKey { // nothing would show the loss once the key is deleted
				_ = p.Store.NoteLoss(ctx, p.inventory.Metadata.Meta.Epoch, p.Store.LossOf(stored.Ref.Bucket))
			}
			return stored.Err
		}
		rows = p.appendRows(rows, stored)
		if len(rows) >= rowsPerStep || i == len(read)-1 {
			if err := p.writeRows(ctx, rows); err != nil {
				return err
			}
			rows = nil
		}
	}
	if time.Since(p.lanes.visited) < time.Minute { // far sooner than a receipt expires
		return nil
	}
	return p.lanes.visit(ctx, p.out.erase)
}

func (p *pageWriter) appendRows(rows []fileRow, stored *store.StoredPage) []fileRow {
	stored.EachEvent(func(event string, users *roaring.Bitmap) {
		// An event that the inventory lacks is newer than the backup, and so is a name past the dictionary's version.
		if _, listed := p.hasRows[event]; listed {
			rows = append(rows, fileRow{event, stored.Ref.Bucket, p.dictionary.Mask(p.page, users)})
		}
	})
	return rows
}

func (p *pageWriter) writeRows(ctx context.Context, rows []fileRow) error {
	if len(rows) == 0 {
		return nil
	} else if !p.begun {
		p.begun = true
		p.out.page(p.page)
	}
	if p.page.Lane.HoldsNames() {
		if err := p.writeNames(ctx, roaring.AndNot(usersOf(rows), &p.named)); err != nil {
			return err
		}
	}
	for _, r := range rows {
		if r.users.AndNot(&p.nameless); !r.users.IsEmpty() {
			p.hasRows[r.event] = true
			p.out.row(r)
		}
	}
	return p.out.err
}

func usersOf(rows []fileRow) *roaring.Bitmap {
	parts := make(bitpage.Parts, len(rows))
	for i, r := range rows {
		parts[i] = r.users
	}
	return bitpage.Union(parts)
}

func (p *pageWriter) writeNames(ctx context.Context, fresh *roaring.Bitmap) error {
	p.named.Or(fresh)
	for offsets := range slices.Chunk(fresh.ToArray(), namesPerStep) {
		names, err := p.Store.Names(ctx, &p.dictionary, p.page, offsets)
		if err != nil {
			return err
		}
		for i, name := range names {
			switch {
			case name == "":
				p.nameless.Add(offsets[i])
			case isNameIn(p.page.Lane, name):
				p.out.name(offsets[i], name)
			default:
				return p.Store.Redis.BadKey(p.Store.Keys.Names(p.page.Lane), errors.New("it holds a text that is no name of this lane"))
			}
		}
	}
	return p.out.err
}

// writeEmptyEvents keeps the events whose users have all been erased, until their last day expires.
func (s *backupRun) writeEmptyEvents(ctx context.Context) error {
	empty := slices.DeleteFunc(slices.Sorted(maps.Keys(s.hasRows)), func(event string) bool { return s.hasRows[event] })
	found, err := s.Store.ReadMetadata(ctx, empty...)
	if err != nil {
		return err
	}
	s.out.page(bitpage.Page{})
	for _, event := range empty {
		var last calendar.Date
		for _, days := range found.Registry[event] {
			last = max(last, days.Last)
		}
		if last != 0 {
			s.out.row(fileRow{event, found.Policy.Calendar.Buckets(found.Policy.Calendar.EndOf(last) - 1)[calendar.Day], roaring.New()})
		}
	}
	return s.out.err
}

// finish checks that Redis still has all that was read, and appends the erases made meanwhile.
func (s *backupRun) finish(ctx context.Context, header Header) error {
	found, err := s.Store.ReadMetadata(ctx)
	if err != nil {
		return err
	} else if found.Meta.Epoch != s.inventory.Metadata.Meta.Epoch || !calendar.SameZone(found.Policy.Calendar.Zone, header.Zone) {
		return errUndone
	}
	if _, _, err := s.Store.LookUp(ctx, nil, s.dictionary); err != nil {
		return err
	}
	if err := cmp.Or(s.lanes.visit(ctx, s.out.erase), s.out.err); err != nil {
		return err
	}
	lostAt := found.Meta.LostAt
	for lane := range bitpage.Lanes {
		laneLostAt, _ := s.Store.NoteLane(ctx, found, lane, s.lanes.of[lane].epoch) // the backup has it, recorded or not
		lostAt = max(lostAt, laneLostAt)
	}
	doubts := s.Store.WarningsOf(ctx, found, lostAt)
	lost := lossSpan{}.with(recordedLoss(found, lostAt)).with(lossSpan{at: doubts.DaysEvictedAt})
	if oldestHour := found.Policy.Calendar.Oldest(calendar.Hour, s.Store.Now()).Start; doubts.EvictedAt >= oldestHour { // minutes and hours may have gone
		lost = lost.with(lossSpan{from: oldestHour, at: doubts.EvictedAt})
	}
	f := footer{lostAt: lost.at}
	for _, tier := range calendar.Tiers {
		// As of now, since a bucket can have expired before its turn came.
		f.wholeSince[tier] = max(found.Policy.Calendar.OldestWhole(tier, s.Store.Now()).Start, s.inventory.Metadata.Policy.Calendar.OldestWhole(tier, s.Store.Now()).Start)
	}
	s.out.note(sourceNote{origin: found.Meta.Origin, created: found.Meta.Created, lostFrom: lost.from, refused: doubts.Refused}, header)
	s.lanes.leave(ctx)
	return s.out.end(f)
}
