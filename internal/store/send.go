package store

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// An open bucket's page stays packed while a plain one would take more
	// than these bytes and its day has fewer than crowdUsers.
	cheapPlainBytes        = 256
	cheapDefaultPlainBytes = 8 << 10
	crowdUsers             = 1000

	maxConflicts = 60
)

var errConflict = redisrun.Fail(redisrun.Conflict, errors.New("compare-and-set lost"))

// target is what one flush adds to one page of one bucket.
type target struct {
	Ref
	at         location
	parts      []*roaring.Bitmap
	ttlSeconds int64
	closed     bool

	users     *roaring.Bitmap // the union of parts; may be shared with other targets
	base      *fetching       // the packed value to merge with, or nil to write plain
	conflicts int
	err       error
}

// send writes the targets and leaves in each why it failed, if it did. It
// tries again where another process changed a packed page first.
func (w *Writer) send(ctx context.Context, targets []*target) {
	for len(targets) > 0 {
		trip := targets[:min(PagesPerTrip, len(targets))]
		tried, again := w.chooseForms(ctx, trip)
		w.writePages(ctx, slices.DeleteFunc(slices.Clone(tried), func(t *target) bool { return t.err != nil }))
		conflicts := 0
		for _, t := range tried {
			if t.users, t.base = nil, nil; errors.Is(t.err, errConflict) && t.conflicts < maxConflicts {
				t.conflicts++
				again, conflicts = append(again, t), max(conflicts, t.conflicts)
			}
		}
		targets = w.skipDoomed(append(again, targets[len(trip):]...), tried)
		if conflicts > 0 {
			redisrun.Sleep(ctx, conflictPause(conflicts-1))
		}
	}
}

// skipDoomed fails, unsent, the targets that would fare like those just tried,
// and could each cost a timeout. It returns the others.
func (w *Writer) skipDoomed(targets, tried []*target) []*target {
	var errs [bitpage.Lanes]error
	var silence error
	for _, t := range tried {
		if redisrun.StopsWork(t.err) && !errors.Is(t.err, errConflict) {
			if errs[t.at.lane] = t.err; !w.store.Sharded() && !redisrun.CauseOf(t.err).Answered() {
				silence = t.err
			}
		}
	}
	return slices.DeleteFunc(targets, func(t *target) bool {
		t.err = cmp.Or(errs[t.at.lane], silence)
		return t.err != nil
	})
}

func conflictPause(attempt int) time.Duration { return rand.N(time.Millisecond << min(attempt, 6)) }

// chooseForms decides between plain and packed, and reads what the packed ones
// hold. Those for which one round trip has no room are left for later.
func (w *Writer) chooseForms(ctx context.Context, targets []*target) (chosen, later []*target) {
	var reads []*fetching
	for _, t := range targets {
		if t.users == nil {
			t.users = bitpage.Union(t.parts)
		}
		isOpenDay := t.Bucket.Tier == calendar.Day && !t.closed
		if isOpenDay && t.users.GetCardinality() >= crowdUsers {
			w.crowded[eventPage{t.Event, t.Page}] = t.Bucket.Date
		}
		if w.suitsPlain(t) {
			t.base = nil
			continue
		}
		if t.base == nil {
			t.base = &fetching{at: t.at, want: plainNothing}
		}
		if isOpenDay {
			t.base.want = plainCount
		}
		reads = append(reads, t.base)
	}
	w.store.fetchSome(ctx, reads)
	for _, t := range targets {
		if t.base != nil && t.base.unread {
			later = append(later, t)
			continue
		}
		if chosen = append(chosen, t); t.base == nil {
			continue
		}
		w.noteDamage(t, t.base.damaged)
		if t.err = t.base.err; t.err == nil && t.base.want == plainCount {
			if t.base.packed.With(t.users).GetCardinality()+uint64(t.base.plainNumber) >= crowdUsers {
				w.crowded[eventPage{t.Event, t.Page}] = t.Bucket.Date
			}
		}
		if t.err == nil && w.suitsPlain(t) {
			t.base = nil
		}
	}
	return chosen, later
}

func (w *Writer) suitsPlain(t *target) bool {
	cheapBytes := uint32(cheapPlainBytes)
	if t.Event == ident.DefaultEvent {
		cheapBytes = cheapDefaultPlainBytes
	}
	return !t.closed && (t.users.Maximum()/8 < cheapBytes || w.crowded[eventPage{t.Event, t.Page}] == t.Bucket.Date)
}
