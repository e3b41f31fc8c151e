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
	store.Ref
	at         store.Location
	pageWrites []*pageWrite
	ttlSeconds int64
	closed     bool
	unfolded   []byte // the changes, if the target is a journal

	users     *roaring.Bitmap   // of all the pageWrites; may be shared with other targets
	base      *store.StoredPage // the packed value to merge with, or nil to write plain
	conflicts int
	err       error
}

// bucketWritesOf gathers the pageWrites into one target for each page of each live bucket.
// The targets of one event's page on one day come together, the day first,
// and those of the journals come before all others.
func (w *Writer) bucketWritesOf(pageWrites []*pageWrite, now time.Time) (targets []*bucketWrite) {
	byRef := map[store.Ref]*bucketWrite{}
	for _, p := range pageWrites {
		for tier := 0; p.err == nil && !p.inSheets && tier < len(p.buckets); tier++ {
			ref := store.Ref{Event: p.entry.Event, Page: p.page, Bucket: p.buckets[tier]}
			ttl := w.found.Policy.Calendar.TTL(ref.Bucket, now)
			if ttl <= 0 || !p.tiers.Has(calendar.Tier(tier)) {
				continue
			}
			if byRef[ref] == nil {
				byRef[ref] = &bucketWrite{Ref: ref, at: ref.Location(), ttlSeconds: int64(ttl/time.Second) + 1, closed: !now.Before(ref.Bucket.ClosesAt())}
				targets = append(targets, byRef[ref])
			}
			byRef[ref].pageWrites = append(byRef[ref].pageWrites, p)
		}
	}
	slices.SortFunc(targets, func(a, b *bucketWrite) int {
		return cmp.Or(cmp.Compare(a.Bucket.Date, b.Bucket.Date), cmp.Compare(a.Event, b.Event), a.Page.Compare(b.Page),
			cmp.Compare(b.Bucket.Tier, a.Bucket.Tier), cmp.Compare(a.Bucket.Start, b.Bucket.Start))
	})
	return append(journalWrites(pageWrites), targets...)
}

// send writes the targets and leaves in each piece why it failed, if it did. It
// tries again where another process changed a packed page first, or where
// folding has made room in a journal.
func (w *Writer) send(ctx context.Context, all []*bucketWrite) {
	for targets := all; len(targets) > 0; {
		trip := targets[:min(store.PagesPerTrip, len(targets))]
		tried, again := w.chooseForms(ctx, trip)
		w.writePages(ctx, slices.DeleteFunc(slices.Clone(tried), func(t *bucketWrite) bool { return t.err != nil }))
		conflicts, folded := 0, map[bitpage.Lane]error{}
		for _, t := range tried {
			if t.users, t.base = nil, nil; redisrun.CauseOf(t.err) == redisrun.Backlog {
				if _, done := folded[t.at.Lane]; !done {
					folded[t.at.Lane] = w.Fold(ctx, t.at.Lane.Set())
				}
				// A fold that met a damaged sheet may have made room all the same.
				if t.err = redisrun.ErrConflict; folded[t.at.Lane] != nil && (redisrun.StopsWork(folded[t.at.Lane]) || t.conflicts > 0) {
					t.err = folded[t.at.Lane]
				}
			}
			if errors.Is(t.err, redisrun.ErrConflict) && t.conflicts < redisrun.MaxConflicts {
				t.conflicts++
				again, conflicts = append(again, t), max(conflicts, t.conflicts)
			}
		}
		// The write script expects unfolded changes first.
		slices.SortStableFunc(again, func(a, b *bucketWrite) int { return cmp.Compare(min(len(b.unfolded), 1), min(len(a.unfolded), 1)) })
		targets = w.skipDoomed(append(again, targets[len(trip):]...), tried)
		redisrun.BackOff(ctx, conflicts)
	}
	for _, t := range all {
		for _, p := range t.pageWrites {
			p.err = redisrun.Worst(p.err, t.err)
		}
	}
}

// skipDoomed fails, unsent, the targets that would fare like those just tried,
// and could each cost a timeout. It returns the others.
func (w *Writer) skipDoomed(targets, tried []*bucketWrite) []*bucketWrite {
	var errs [bitpage.Lanes]error
	var silence error
	for _, t := range tried {
		if redisrun.StopsWork(t.err) && !errors.Is(t.err, redisrun.ErrConflict) {
			if errs[t.at.Lane] = t.err; !w.store.Redis.Sharded() && !redisrun.CauseOf(t.err).Answered() {
				silence = t.err
			}
		}
	}
	return slices.DeleteFunc(targets, func(t *bucketWrite) bool {
		t.err = cmp.Or(errs[t.at.Lane], silence)
		return t.err != nil
	})
}

// chooseForms has open buckets written plain and closed ones packed, and reads what the
// packed ones hold. Those for which one round trip has no room are left for later.
func (w *Writer) chooseForms(ctx context.Context, targets []*bucketWrite) (chosen, later []*bucketWrite) {
	var reads []*store.StoredPage
	for _, t := range targets {
		if t.unfolded != nil {
			continue
		}
		if t.users == nil {
			t.users = bitpage.Union(offsetsOf(t.pageWrites))
		}
		if !t.closed {
			continue
		}
		if t.base == nil {
			t.base = &store.StoredPage{At: t.at, Want: store.WantToAdd()}
		}
		reads = append(reads, t.base)
	}
	w.store.FetchSome(ctx, reads)
	for _, t := range targets {
		if t.base != nil && t.base.Unread {
			later = append(later, t)
			continue
		}
		chosen = append(chosen, t)
		if t.base != nil {
			t.err = t.base.Err
			w.noteDamage(t, t.base.Damaged)
		}
	}
	return chosen, later
}
