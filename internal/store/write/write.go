package write

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// Outcome says what became of each mark that Write was given.
type Outcome struct {
	Landed []buffer.Entry
	// Failed is the marks to send again, and Err the worst reason.
	Failed []buffer.Entry
	Err    error
	// Refused is the marks that can never be stored.
	Refused []Refusal
}

// Refusal is marks that were given up, and why.
type Refusal struct {
	buffer.Entry
	Err error
}

// pageWrite is one entry's users in one page, or those of them who have no page for one reason.
// They succeed or fail together.
type pageWrite struct {
	entry   *buffer.Entry
	minute  int64 // one that the buckets hold
	buckets *[len(calendar.Tiers)]calendar.Bucket
	tiers   journal.Tiers // those of the buckets that get the users
	page    bitpage.Page
	offsets *roaring.Bitmap // nil without a page
	names   []string        // the same users, unless their IDs are small
	// inSheets is set if the users go into the journal alone, from where a fold takes them to sheets.
	inSheets bool
	err      error
}

// closesAt is until when one of its buckets is open to such writes. For marks
// for a date that is as long as any zone has the date, or they would keep rewriting packed pages.
func (p *pageWrite) closesAt(bucket calendar.Bucket) time.Time {
	if p.entry.Dated {
		return bucket.ClosesEverywhereAt()
	}
	return bucket.ClosesAt()
}

// Write ORs the entries into their minutes, hours and days, and dated ones into their days alone. Sending anything
// twice is harmless. Sync must have succeeded once before, and the entries
// must be free of the erasures that any Sync has reported.
//
// It takes one round trip, plus two if there are new names, one if there are
// new pages or days, and one if there are packed pages to merge with; more
// only if those are too large for one.
func (w *Writer) Write(ctx context.Context, entries []buffer.Entry) (outcome Outcome) {
	now := w.store.Now()
	began := time.Now()
	w.store.Follow(&w.found) // the marks were accepted by the latest retention that the store knows
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry buffer.Entry) bool {
		err := w.checkAge(entry, now)
		if err != nil {
			outcome.Refused = append(outcome.Refused, Refusal{entry, err})
		}
		return err != nil
	})

	pageWrites := w.pageWritesOf(entries, w.resolve(ctx, entries))
	w.chooseSheets(pageWrites, now)
	w.registerPages(ctx, pageWrites)
	w.send(ctx, w.bucketWritesOf(pageWrites, now))
	w.noteOpenedLanes(ctx)
	_ = w.recordLoss(ctx) // or else the next Sync does
	w.store.RecordRefusals(ctx, w.found)

	troubled := map[*buffer.Entry][]*pageWrite{}
	for _, p := range pageWrites {
		if p.err != nil {
			troubled[p.entry] = append(troubled[p.entry], p)
		} else if p.entry.Backfill {
			for _, lane := range [...]bitpage.Lane{p.page.Lane, bitpage.MetaLane} {
				w.lanes[lane].replay.noteBackfill(w.lanes[lane].session.Receipt, now)
			}
		}
	}
	for i := range entries {
		outcome.add(entries[i], troubled[&entries[i]])
	}
	if redisrun.IsStale(outcome.Err) {
		w.staleWrites++
		w.attemptTook += time.Since(began)
	} else {
		w.staleWrites = 0
	}
	return outcome
}

// checkAge refuses marks that were made before the retention was known, or held up for too long.
func (w *Writer) checkAge(entry buffer.Entry, now time.Time) error {
	cal := &w.found.Policy.Calendar
	erasesSince := w.found.Policy.ErasesSince
	made := entry.Begun.Unix()
	if !entry.Dated {
		made = max(made, entry.Minute)
	}
	if erasesSince != 0 && made < erasesSince {
		return fault.New(fault.ErrTooOld,
			"marks made on %s could bring back erased users, "+
				"since the erases before %s had expired when --keep-days was raised",
			entry.Begun.In(cal.Zone).Format(time.DateOnly), cal.Time(erasesSince).Format(time.DateOnly))
	}
	if !entry.Dated {
		return cal.CheckKept(time.Unix(entry.Minute, 0), now.Add(-calendar.Grace))
	}
	// A day can end 50 hours after a mark for it, and so be kept for longer than the erase log.
	if time.Since(entry.Begun).Seconds() > float64(w.found.Policy.JournalTTL()) {
		return fault.New(fault.ErrTooOld,
			"marks made on %s could bring back erased users, since the erases of that time have expired",
			entry.Begun.In(cal.Zone).Format(time.DateOnly))
	}
	return cal.CheckDateKept(entry.Minute, now.Add(-calendar.Grace))
}

// add sorts an entry's users by what became of them, given those of its page writes that did not land.
func (o *Outcome) add(entry buffer.Entry, troubled []*pageWrite) {
	var failed, refused ident.Users
	var refusal error
	for _, p := range troubled {
		users := &failed
		if errors.Is(p.err, fault.ErrLimitExceeded) {
			users = &refused
			refusal = p.err
		} else {
			o.Err = redisrun.Worst(o.Err, p.err)
		}
		for _, name := range p.names {
			users.AddName(name)
		}
		if p.names == nil {
			users.Small.Or(roaring.AddOffset(p.offsets, p.page.Base()))
		}
	}
	if failed.Len() > 0 {
		o.Failed = append(o.Failed, entry.With(&failed))
	}
	if refusal != nil {
		o.Refused = append(o.Refused, Refusal{entry.With(&refused), refusal})
	}
	if len(troubled) > 0 {
		entry = entry.With(entry.Users.Without(&failed).Without(&refused))
	}
	if entry.Users.Len() > 0 {
		o.Landed = append(o.Landed, entry)
	}
}

// pageWritesOf divides entries by page. Names without an ordinal fail or are refused here.
func (w *Writer) pageWritesOf(entries []buffer.Entry, resolved resolution) (pageWrites []*pageWrite) {
	for i := range entries {
		entry := &entries[i]
		minute := entry.MinuteIn(w.found.Policy.Calendar)
		buckets := w.found.Policy.Calendar.Buckets(minute)
		tiers := journal.AllTiers
		if entry.Dated {
			tiers = journal.TierSet(calendar.Day)
		}
		pages := bitpage.Split(entry.Users)
		names := map[bitpage.Page][]string{}
		unresolved := map[error][]string{} // by their lane's error, which may be nil
		for name := range entry.Users.Names {
			if bit, known := resolved.bits[name]; known {
				pages.Add(bit)
				names[bit.Page] = append(names[bit.Page], name)
			} else {
				err := resolved.errOf(name)
				unresolved[err] = append(unresolved[err], name)
			}
		}
		for page, offsets := range pages {
			pageWrites = append(pageWrites, &pageWrite{
				entry: entry, minute: minute, buckets: &buckets, tiers: tiers, page: page, offsets: offsets, names: names[page],
			})
		}
		for err, names := range unresolved {
			err = cmp.Or(err, resolved.noRoom)
			if err == nil {
				err = w.tooManyNames(resolved.mostNames, names)
				w.store.NoteRefusal(store.NamesLimit, minute)
			}
			pageWrites = append(pageWrites, &pageWrite{entry: entry, minute: minute, names: names, err: err})
		}
	}
	return pageWrites
}

func (w *Writer) tooManyNames(limit int, refused []string) error {
	cure := "raise --max-names"
	if limit < w.config.Limits.Names {
		cure = "that is half of Redis's memory limit, so raise maxmemory, or set --max-names"
	}
	return fault.New(fault.ErrLimitExceeded,
		"the dictionary is at its limit of %d names, so %d new IDs such as %q were not counted: %s",
		limit, len(refused), slices.Min(refused), cure)
}

// noteOpenedLanes records new lanes in the meta, so that their loss would show.
func (w *Writer) noteOpenedLanes(ctx context.Context) {
	var epochs [bitpage.Lanes]string
	for lane := range bitpage.Lanes {
		epochs[lane] = w.lanes[lane].epoch
	}
	w.store.NoteOpenedLanes(ctx, &w.found.Meta, epochs)
}
