package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Outcome says what became of the marks that Write did not deliver.
type Outcome struct {
	// Failed is the marks to send again, and Err the weightiest reason.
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

// piece is the part of one entry that lies in one page. It is delivered once
// all its targets are.
type piece struct {
	entry   int
	event   string
	page    bitpage.Page
	offsets *roaring.Bitmap
	buckets *[len(calendar.Tiers)]calendar.Bucket
	targets []*target
}

// Write ORs the entries into their minutes, hours and days. Sending anything
// twice is harmless. Sync must have succeeded once before.
//
// It takes one round trip, plus two if there are new names, one if there are
// new pages or days, and one if there are packed pages to merge with; more
// only if those are too large for one.
func (w *Writer) Write(ctx context.Context, entries []buffer.Entry) Outcome {
	var outcome Outcome
	now := w.store.config.Now()
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry buffer.Entry) bool {
		// Marks made before the retention was known, or held up by a long outage.
		err := w.found.CheckKept(time.Unix(entry.Minute, 0), now.Add(-calendar.Grace))
		if err != nil {
			outcome.Refused = append(outcome.Refused, Refusal{entry, err})
		}
		return err != nil
	})

	names := map[string]struct{}{}
	for _, entry := range entries {
		maps.Copy(names, entry.Users.Names)
	}
	resolved := w.resolve(ctx, names)
	pieces, failed := w.cut(entries, resolved, &outcome)

	barred, err := w.register(ctx, w.unregistered(pieces))
	if err != nil {
		return Outcome{Failed: entries, Err: err, Refused: slices.DeleteFunc(outcome.Refused, isPastLimit)}
	}
	for i, entry := range entries {
		if err := barred[entry.Event]; errors.Is(err, fault.ErrLimitExceeded) {
			outcome.Refused = append(outcome.Refused, Refusal{entry, err})
			delete(failed, i)
		} else if err != nil {
			failed[i], outcome.Err = entry.Users.Clone(), redisrun.Worst(outcome.Err, err)
			outcome.Refused = slices.DeleteFunc(outcome.Refused, func(r Refusal) bool { return r.Event == entry.Event && isPastLimit(r) })
		}
	}
	pieces = slices.DeleteFunc(pieces, func(p *piece) bool { return barred[p.event] != nil })

	w.send(ctx, w.aim(pieces, now))
	w.noteOpenedLanes(ctx)
	_ = w.recordLoss(ctx) // or else the next Sync does
	for _, p := range pieces {
		if entries[p.entry].Backfill {
			for _, lane := range [...]bitpage.Lane{p.page.Lane, bitpage.MetaLane} {
				w.lanes[lane].reach.noteBackfill(w.lanes[lane].receipt, now)
			}
		}
		for _, t := range p.targets {
			if t.err != nil {
				outcome.Err = redisrun.Worst(outcome.Err, t.err)
				failed.addPiece(p, entries[p.entry].Users, resolved)
				break
			}
		}
	}
	for _, i := range slices.Sorted(maps.Keys(failed)) {
		outcome.Failed = append(outcome.Failed, entries[i].With(failed[i]))
	}
	return outcome
}

// isPastLimit picks the refusals that sending the entry again would repeat.
func isPastLimit(refusal Refusal) bool { return errors.Is(refusal.Err, fault.ErrLimitExceeded) }

// remainders is the undelivered users of each entry, by its index.
type remainders map[int]*ident.Users

func (r remainders) of(entry int) *ident.Users {
	if r[entry] == nil {
		r[entry] = &ident.Users{}
	}
	return r[entry]
}

func (r remainders) addPiece(p *piece, users *ident.Users, resolved resolution) {
	if !p.page.Lane.HoldsNames() {
		r.of(p.entry).Small.Or(roaring.AddOffset(p.offsets, p.page.Base()))
		return
	}
	for name := range users.Names {
		if bit, known := resolved.bits[name]; known && bit.Page == p.page {
			r.of(p.entry).AddName(name)
		}
	}
}

// cut divides entries by page. Names without an ordinal fail or are refused here.
func (w *Writer) cut(entries []buffer.Entry, resolved resolution, outcome *Outcome) ([]*piece, remainders) {
	var pieces []*piece
	failed := remainders{}
	for i, entry := range entries {
		pages := bitpage.Split(entry.Users)
		var unwanted ident.Users
		for name := range entry.Users.Names {
			if bit, known := resolved.bits[name]; known {
				pages.Add(bit)
			} else if err := resolved.errs[bitpage.NameLane(name).Partition()]; err != nil {
				failed.of(i).AddName(name)
				outcome.Err = redisrun.Worst(outcome.Err, err)
			} else {
				unwanted.AddName(name)
			}
		}
		if len(unwanted.Names) > 0 {
			outcome.Refused = append(outcome.Refused, Refusal{entry.With(unwanted.Clone()), fault.New(fault.ErrLimitExceeded,
				"the dictionary is at its limit of %d names, so %d new IDs such as %q were not counted: raise --max-names",
				w.store.config.MaxNames, len(unwanted.Names), slices.Min(slices.Collect(maps.Keys(unwanted.Names))))})
		}
		buckets := w.found.Buckets(entry.Minute)
		for page, offsets := range pages {
			pieces = append(pieces, &piece{entry: i, event: entry.Event, page: page, offsets: offsets, buckets: &buckets})
		}
	}
	return pieces, failed
}

// aim gathers the pieces into one target for each page of each live bucket.
// The targets of one event's page on one day come together, the day first.
func (w *Writer) aim(pieces []*piece, now time.Time) []*target {
	var targets []*target
	byRef := map[Ref]*target{}
	for _, p := range pieces {
		for _, bucket := range p.buckets {
			ttl := w.found.TTL(bucket, now)
			if ttl <= 0 {
				continue
			}
			ref := Ref{p.event, p.page, bucket}
			t := byRef[ref]
			if t == nil {
				t = &target{Ref: ref, at: ref.location(), ttlSeconds: int64(ttl/time.Second) + 1, closed: !now.Before(bucket.ClosesAt())}
				byRef[ref], targets = t, append(targets, t)
			}
			t.parts, p.targets = append(t.parts, p.offsets), append(p.targets, t)
		}
	}
	slices.SortFunc(targets, func(a, b *target) int {
		return cmp.Or(cmp.Compare(a.Bucket.Date, b.Bucket.Date), cmp.Compare(a.Event, b.Event), a.Page.Compare(b.Page),
			cmp.Compare(b.Bucket.Tier, a.Bucket.Tier), cmp.Compare(a.Bucket.Start, b.Bucket.Start))
	})
	return targets
}

// noteOpenedLanes records new lanes in the meta, so that their loss would show.
func (w *Writer) noteOpenedLanes(ctx context.Context) {
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		if epoch, field := w.lanes[lane].epoch, laneField(lane); w.found.meta[field] == "" && ownsLane(w.found, epoch) {
			calls = append(calls, noteLaneScript.Call([]string{w.store.keys.meta()}, field, "", epoch, 0))
			w.found.meta[field] = epoch
		}
	}
	w.store.Run(ctx, calls...) // what fails here, the next Sync of any process makes up for
}
