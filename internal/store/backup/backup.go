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

// WriteConfig says what to back up.
type WriteConfig struct {
	Store     *store.Store
	Compactor *compact.Compactor
	Admin     *admin.Admin
	// Pending is the marks that this process could not deliver.
	Pending []buffer.Entry
}

// backupRun is one backup.
type backupRun struct {
	config     WriteConfig
	store      *store.Store
	lanes      *laneSessions
	out        *encoder
	inventory  *store.Inventory
	dictionary store.Dictionary
	// hasRows says for each event of the registry whether a row of it has been written.
	hasRows map[string]bool
	// done and total count pages and sheets, to report progress.
	done, total int64
}

// Write writes every mark that Redis had when it began, and perhaps later ones.
// After an error the stream lacks its end marker. Nothing is written until Redis has answered.
func Write(ctx context.Context, w io.Writer, config WriteConfig) error {
	b := &backupRun{config: config, store: config.Store, lanes: newLaneSessions(config.Store)}
	return explain(b.run(ctx, w), "Redis lost writes while the backup ran, so it is incomplete: take it again")
}

func (b *backupRun) run(ctx context.Context, w io.Writer) error {
	header, err := b.begin(ctx)
	if err != nil {
		return err
	}
	b.out = newEncoder(w, header)
	if err := b.lanes.visit(ctx, b.out.erase); err != nil {
		return err
	}
	if err := b.writePending(ctx); err != nil {
		return err
	}
	// By the slower clock, a machine with a wrong date leaves nothing out.
	now := b.store.SlowerClock(b.inventory.Metadata)
	isKept := func(bucket calendar.Bucket) bool { return b.inventory.Metadata.Policy.Calendar.TTL(bucket, now) > 0 }
	walk := b.inventory.Walk(store.PagesPerTrip, isKept)
	pages := b.inventory.Pages()
	b.total = int64(walk.Count(pages...))
	store.ReportProgress(ctx, 0, b.total)
	for _, page := range pages {
		if err := b.writePage(ctx, walk, page); err != nil {
			return err
		}
	}
	if err := b.writeEmptyEvents(ctx); err != nil {
		return err
	}
	return b.finish(ctx, header)
}

// begin fixes the backup's time, and brings all that came before it into pages and sheets.
func (b *backupRun) begin(ctx context.Context) (header Header, err error) {
	if _, err := b.store.ReadMetadata(ctx); err != nil {
		return header, err
	}
	if err := b.lanes.visit(ctx, nil); err != nil {
		return header, err
	}
	first := b.lanes.of
	var unfolded bitpage.LaneSet
	for _, lane := range everyLane {
		header.began[lane] = first[lane].laterErasesAfter
		if first[lane].folded < first[lane].head {
			unfolded |= lane.Set()
		}
	}
	// A restore leaves out only the users erased after that time, so those erased before must not be in the backup.
	if err := b.config.Admin.FinishErasing(ctx); err != nil {
		return header, err
	}
	if err := b.config.Compactor.Fold(ctx, unfolded); err != nil {
		return header, err
	}
	b.inventory, err = b.store.Inventory(ctx, "")
	if err != nil {
		return header, err
	}
	if b.inventory.Damage != nil {
		return header, b.inventory.Damage
	}
	b.dictionary, _, err = b.store.LookUp(ctx, nil)
	if err != nil {
		return header, err
	}
	// From this visit on, the receipts would also show a failover that has undone the folds.
	if err := b.lanes.visit(ctx, nil); err != nil {
		return header, err
	}
	for lane := range unfolded.All() {
		if b.lanes.of[lane].folded < first[lane].head {
			return header, errUndone
		}
	}
	b.hasRows = map[string]bool{ident.DefaultEvent: false}
	for _, event := range b.inventory.Metadata.EventNames {
		if err := ident.CheckEvent(event); err != nil {
			// The error is not wrapped, because it would pass for the caller's bad request.
			return header, b.store.Redis.BadKey(b.store.Keys.Events(), errors.New(err.Error()))
		}
		b.hasRows[event] = false
	}
	header.Zone = b.inventory.Metadata.Policy.Calendar.Zone
	header.Keep = b.inventory.Metadata.Policy.Calendar.Keep
	return header, nil
}

// pageWriter writes the rows of one page, each name before the first row that needs it.
type pageWriter struct {
	backup *backupRun
	page   bitpage.Page
	begun  bool
	// named is the offsets that have been looked up, and nameless those among them that were erased.
	named, nameless roaring.Bitmap
}

func (b *backupRun) writePage(ctx context.Context, walk *store.KeyWalk, page bitpage.Page) error {
	p := &pageWriter{backup: b, page: page}
	for refs := range walk.Batches(page) {
		pages := store.NewStoredPages(refs, store.Want{})
		err := b.store.FetchEach(ctx, pages, func(fetched []*store.StoredPage) error { return p.writeTrip(ctx, fetched) })
		if err != nil {
			return err
		}
		b.done += int64(len(refs))
		store.ReportProgress(ctx, b.done, b.total)
	}
	return nil
}

func (p *pageWriter) writeTrip(ctx context.Context, fetched []*store.StoredPage) error {
	const rowsPerStep = 8192
	var rows []fileRow
	for i, stored := range fetched {
		if stored.Err != nil {
			if redisrun.CauseOf(stored.Err) == redisrun.BadKey { // nothing would show the loss once the key is deleted
				_ = p.backup.store.NoteLoss(ctx, p.backup.inventory.Metadata.Meta.Epoch, p.backup.store.LossOf(stored.Ref.Bucket))
			}
			return stored.Err
		}
		rows = p.appendRows(rows, stored)
		if len(rows) >= rowsPerStep || i == len(fetched)-1 {
			if err := p.writeRows(ctx, rows); err != nil {
				return err
			}
			rows = nil
		}
	}
	if time.Since(p.backup.lanes.visited) < time.Minute { // far sooner than a receipt expires
		return nil
	}
	return p.backup.lanes.visit(ctx, p.backup.out.erase)
}

func (p *pageWriter) appendRows(rows []fileRow, stored *store.StoredPage) []fileRow {
	stored.EachEvent(func(event string, users *roaring.Bitmap) {
		// An event that the inventory lacks is newer than the backup, and so is a name past the dictionary's version.
		if _, listed := p.backup.hasRows[event]; listed {
			rows = append(rows, fileRow{event, stored.Ref.Bucket, p.backup.dictionary.Mask(p.page, users)})
		}
	})
	return rows
}

func (p *pageWriter) writeRows(ctx context.Context, rows []fileRow) error {
	if len(rows) == 0 {
		return nil
	}
	if !p.begun {
		p.begun = true
		p.backup.out.page(p.page)
	}
	if p.page.Lane.HoldsNames() {
		if err := p.writeNames(ctx, roaring.AndNot(usersOf(rows), &p.named)); err != nil {
			return err
		}
	}
	for _, r := range rows {
		r.users.AndNot(&p.nameless)
		if !r.users.IsEmpty() {
			p.backup.hasRows[r.event] = true
			p.backup.out.row(r)
		}
	}
	return p.backup.out.err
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
		names, err := p.backup.store.Names(ctx, &p.backup.dictionary, p.page, offsets)
		if err != nil {
			return err
		}
		for i, name := range names {
			switch {
			case name == "":
				p.nameless.Add(offsets[i])
			case isNameIn(p.page.Lane, name):
				p.backup.out.name(offsets[i], name)
			default:
				key := p.backup.store.Keys.Names(p.page.Lane)
				return p.backup.store.Redis.BadKey(key, errors.New("it holds a text that is no name of this lane"))
			}
		}
	}
	return p.backup.out.err
}

// writeEmptyEvents keeps the events whose users have all been erased, until their last day expires.
func (b *backupRun) writeEmptyEvents(ctx context.Context) error {
	empty := slices.DeleteFunc(slices.Sorted(maps.Keys(b.hasRows)), func(event string) bool { return b.hasRows[event] })
	found, err := b.store.ReadMetadata(ctx, empty...)
	if err != nil {
		return err
	}
	b.out.page(bitpage.Page{})
	for _, event := range empty {
		var last calendar.Date
		for _, days := range found.Registry[event] {
			last = max(last, days.Last)
		}
		if last != 0 {
			cal := &found.Policy.Calendar
			b.out.row(fileRow{event, cal.Buckets(cal.EndOf(last) - 1)[calendar.Day], roaring.New()})
		}
	}
	return b.out.err
}

// finish checks that Redis still has all that was read, and appends the erases made meanwhile.
func (b *backupRun) finish(ctx context.Context, header Header) error {
	found, err := b.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if found.Meta.Epoch != b.inventory.Metadata.Meta.Epoch || !calendar.SameZone(found.Policy.Calendar.Zone, header.Zone) {
		return errUndone
	}
	if _, _, err := b.store.LookUp(ctx, nil, b.dictionary); err != nil {
		return err
	}
	if err := cmp.Or(b.lanes.visit(ctx, b.out.erase), b.out.err); err != nil {
		return err
	}
	footer, note := b.describeGaps(ctx, found)
	b.out.note(note, header)
	b.lanes.leave(ctx)
	return b.out.end(footer)
}

// describeGaps says what the backup lacks: history that has been lost or has expired, and marks that were refused.
func (b *backupRun) describeGaps(ctx context.Context, found store.Metadata) (footer, sourceNote) {
	lostAt := found.Meta.LostAt
	for lane := range bitpage.Lanes {
		// The backup carries the loss, even if it cannot be recorded in the meta.
		laneLostAt, _ := b.store.NoteLane(ctx, found, lane, b.lanes.of[lane].epoch)
		lostAt = max(lostAt, laneLostAt)
	}
	warnings := b.store.WarningsOf(ctx, found, lostAt)
	lost := lossSpan{}.with(recordedLoss(found, lostAt)).with(lossSpan{at: warnings.DaysEvictedAt})
	now := b.store.Now()
	calendarBefore, calendarNow := &b.inventory.Metadata.Policy.Calendar, &found.Policy.Calendar
	oldestHour := calendarNow.Oldest(calendar.Hour, now).Start
	if warnings.EvictedAt >= oldestHour { // minutes and hours may have gone
		lost = lost.with(lossSpan{from: oldestHour, at: warnings.EvictedAt})
	}
	f := footer{lostAt: lost.at}
	for _, tier := range calendar.Tiers {
		// This goes by the present time, since a bucket can have expired before the backup came to it.
		f.wholeSince[tier] = max(calendarNow.OldestWhole(tier, now).Start, calendarBefore.OldestWhole(tier, now).Start)
	}
	return f, sourceNote{
		origin:   found.Meta.Origin,
		created:  found.Meta.Created,
		lostFrom: lost.from,
		refused:  warnings.Refused,
	}
}
