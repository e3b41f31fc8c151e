package write

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// bucketWrite is what one flush adds to one page of one bucket, or else to one journal alone.
type bucketWrite struct {
	ref        store.Ref
	at         store.Location
	pageWrites []*pageWrite
	ttlSeconds int64
	closesAt   time.Time // the latest of the page writes'
	closed     bool
	unfolded   []byte // the changes, if they go to the journal alone

	users     *roaring.Bitmap   // of all the page writes; may be shared with other bucket writes
	base      *store.StoredPage // the packed value to merge with, or nil to write plain
	conflicts int
	err       error
}

// bucketWritesOf gathers the page writes into one write for each page of each bucket that has not expired.
// Those of one event's page on one day come together, the day first, and those of the journals come before all others.
func (w *Writer) bucketWritesOf(pageWrites []*pageWrite, now time.Time) (writes []*bucketWrite) {
	byRef := map[store.Ref]*bucketWrite{}
	for _, p := range pageWrites {
		if p.err != nil || p.inSheets {
			continue
		}
		for tier, bucket := range p.buckets {
			ttl := w.found.Policy.Calendar.TTL(bucket, now)
			if ttl <= 0 || !p.tiers.Has(calendar.Tier(tier)) {
				continue
			}
			ref := store.Ref{Event: p.entry.Event, Page: p.page, Bucket: bucket}
			b := byRef[ref]
			if b == nil {
				b = &bucketWrite{
					ref:        ref,
					at:         ref.Location(),
					ttlSeconds: int64(ttl/time.Second) + 1,
				}
				byRef[ref] = b
				writes = append(writes, b)
			}
			b.pageWrites = append(b.pageWrites, p)
			if closesAt := p.closesAt(bucket); closesAt.After(b.closesAt) {
				b.closesAt = closesAt
				b.closed = !now.Before(closesAt)
			}
		}
	}
	slices.SortFunc(writes, func(first, second *bucketWrite) int {
		a, b := &first.ref, &second.ref
		return cmp.Or(
			cmp.Compare(a.Bucket.Date, b.Bucket.Date),
			cmp.Compare(a.Event, b.Event),
			a.Page.Compare(b.Page),
			cmp.Compare(b.Bucket.Tier, a.Bucket.Tier),
			cmp.Compare(a.Bucket.Start, b.Bucket.Start),
		)
	})
	return append(journalWrites(pageWrites), writes...)
}

// send delivers the writes, a round trip at a time, and leaves in each page write why it failed, if it did.
// A write goes back into the queue where another process changed its packed page first, or where
// folding has made room in its journal.
func (w *Writer) send(ctx context.Context, all []*bucketWrite) {
	for queue := all; len(queue) > 0; {
		trip := queue[:min(store.PagesPerTrip, len(queue))]
		tried, again := w.chooseForms(ctx, trip)
		w.writePages(ctx, slices.DeleteFunc(slices.Clone(tried), func(b *bucketWrite) bool { return b.err != nil }))
		w.foldFullJournals(ctx, tried)

		mostConflicts := 0
		for _, b := range tried {
			b.users, b.base = nil, nil // which bounds the memory, and has the next attempt read the page again
			if errors.Is(b.err, redisrun.ErrConflict) && b.conflicts < redisrun.MaxConflicts {
				b.conflicts++
				mostConflicts = max(mostConflicts, b.conflicts)
				again = append(again, b)
			}
		}
		slices.SortStableFunc(again, unfoldedFirst)
		queue = w.skipDoomed(append(again, queue[len(trip):]...), tried)
		redisrun.BackOff(ctx, mostConflicts)
	}
	for _, b := range all {
		for _, p := range b.pageWrites {
			p.err = redisrun.Worst(p.err, b.err)
		}
	}
}

// unfoldedFirst is the order in which writePages expects a lane's writes.
func unfoldedFirst(a, b *bucketWrite) int {
	return cmp.Compare(min(len(b.unfolded), 1), min(len(a.unfolded), 1))
}

// foldFullJournals folds each lane whose journal had no room, once. Where
// that may have helped, the write's error becomes a conflict, so that it is sent again.
func (w *Writer) foldFullJournals(ctx context.Context, tried []*bucketWrite) {
	foldErrs := map[bitpage.Lane]error{}
	for _, b := range tried {
		if redisrun.CauseOf(b.err) != redisrun.Backlog {
			continue
		}
		err, isFolded := foldErrs[b.at.Lane]
		if !isFolded {
			err = w.config.Fold(ctx, b.at.Lane.Set())
			foldErrs[b.at.Lane] = err
		}
		// A fold that met a damaged sheet may have made room all the same, which is worth one try.
		if err == nil || (!redisrun.StopsWork(err) && b.conflicts == 0) {
			b.err = redisrun.ErrConflict
		} else {
			b.err = err
		}
	}
}

// skipDoomed fails, unsent, the writes that would fare like those just tried,
// and could each cost a timeout. It returns the others.
func (w *Writer) skipDoomed(queue, tried []*bucketWrite) []*bucketWrite {
	var laneErrs [bitpage.Lanes]error
	var unreachable error // of the only server
	for _, b := range tried {
		if !redisrun.StopsWork(b.err) || errors.Is(b.err, redisrun.ErrConflict) {
			continue
		}
		laneErrs[b.at.Lane] = b.err
		if !w.store.Redis.Sharded() && !redisrun.CauseOf(b.err).Answered() {
			unreachable = b.err
		}
	}
	return slices.DeleteFunc(queue, func(b *bucketWrite) bool {
		b.err = cmp.Or(laneErrs[b.at.Lane], unreachable)
		return b.err != nil
	})
}

// chooseForms has open buckets written plain and closed ones packed, and reads what the
// packed ones hold. Those for which one round trip has no room are left for later.
func (w *Writer) chooseForms(ctx context.Context, writes []*bucketWrite) (chosen, later []*bucketWrite) {
	var reads []*store.StoredPage
	for _, b := range writes {
		if b.unfolded != nil {
			continue
		}
		if b.users == nil {
			b.users = bitpage.Union(offsetsOf(b.pageWrites))
		}
		if !b.closed {
			continue
		}
		if b.base == nil {
			b.base = &store.StoredPage{At: b.at, Want: store.WantToAdd()}
		}
		reads = append(reads, b.base)
	}
	w.store.FetchSome(ctx, reads)
	for _, b := range writes {
		if b.base != nil && b.base.Unread {
			later = append(later, b)
			continue
		}
		chosen = append(chosen, b)
		if b.base != nil {
			b.err = b.base.Err
			if b.base.Damaged {
				w.noteDamage(b)
			}
		}
	}
	return chosen, later
}
