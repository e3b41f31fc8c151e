package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	// An open bucket's page stays packed while a plain one would take more
	// than these bytes and its day has fewer than crowdUsers.
	cheapPlainBytes        = 256
	cheapDefaultPlainBytes = 8 << 10
	crowdUsers             = 1000

	minTripPages = 32
	maxConflicts = 60
)

var errConflict = &RedisError{
	Cause: "conflict", Answered: true,
	advice: "other processes kept changing the same packed page: try again", err: errors.New("compare-and-set lost"),
}

// target is what one flush adds to one page of one bucket.
type target struct {
	Ref
	at         location
	parts      []*roaring.Bitmap
	ttlSeconds int64
	closed     bool

	users *roaring.Bitmap // the union of parts; may be shared with other targets
	base  *fetching       // the packed value to merge with, or nil to write plain
	err   error
}

// send writes the targets and leaves in each why it failed, if it did.
func (w *Writer) send(ctx context.Context, targets []*target) {
	for len(targets) > 0 {
		trip := targets[:min(w.tripPages, len(targets))]
		targets = targets[len(trip):]
		w.sendUntilSettled(ctx, trip)
		if slices.ContainsFunc(trip, func(t *target) bool { return t.err == nil || CauseOf(t.err) == CauseBadKey }) {
			w.tripPages = min(2*w.tripPages, PagesPerTrip)
			continue
		}
		if CauseOf(trip[0].err) == causeTimeout {
			w.tripPages = max(w.tripPages/4, minTripPages)
		}
		targets = w.spare(targets, trip)
	}
}

// spare fails, unsent, the targets that would fare like a trip that failed
// whole. It returns the others: on Cluster, those of other lanes.
func (w *Writer) spare(targets, failed []*target) []*target {
	var errs [Lanes]error
	for _, t := range failed {
		errs[t.at.lane] = t.err
	}
	return slices.DeleteFunc(slices.Clone(targets), func(t *target) bool {
		if t.err = errs[t.at.lane]; w.store.shards == nil {
			t.err = failed[0].err
		}
		return t.err != nil
	})
}

// sendUntilSettled tries again where another process changed a packed page first.
func (w *Writer) sendUntilSettled(ctx context.Context, targets []*target) {
	for _, t := range targets {
		t.users = Union(t.parts)
	}
	for attempt := range maxConflicts {
		w.chooseForms(ctx, targets)
		w.writePages(ctx, slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return t.err != nil }))
		targets = slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !errors.Is(t.err, errConflict) })
		if len(targets) == 0 {
			return
		}
		sleep(ctx, conflictPause(attempt))
	}
}

func conflictPause(attempt int) time.Duration { return rand.N(time.Millisecond << min(attempt, 6)) }

// chooseForms decides between plain and packed, and reads what the packed ones hold.
func (w *Writer) chooseForms(ctx context.Context, targets []*target) {
	var reads []*fetching
	for _, t := range targets {
		t.base, t.err = nil, nil
		isDay := t.Bucket.Tier == calendar.Day
		if isDay && !t.closed && t.users.GetCardinality() >= crowdUsers {
			w.crowded[eventPage{t.Event, t.Page}] = t.Bucket.Date
		}
		if w.suitsPlain(t) {
			continue
		}
		t.base = &fetching{at: t.at, want: plainNothing}
		if isDay && !t.closed {
			t.base.want = plainCount
		}
		reads = append(reads, t.base)
	}
	w.store.fetch(ctx, reads, nil)
	for _, t := range targets {
		if t.base == nil {
			continue
		}
		if t.err = t.base.err; t.err == nil && t.base.want == plainCount {
			if t.base.packed.with(t.users).GetCardinality()+uint64(t.base.plainNumber) >= crowdUsers {
				w.crowded[eventPage{t.Event, t.Page}] = t.Bucket.Date
			}
		}
		if t.err == nil && w.suitsPlain(t) {
			t.base = nil
		}
	}
}

func (w *Writer) suitsPlain(t *target) bool {
	cheapBytes := uint32(cheapPlainBytes)
	if t.Event == ident.DefaultEvent {
		cheapBytes = cheapDefaultPlainBytes
	}
	return !t.closed && (t.users.Maximum()/8 < cheapBytes || w.crowded[eventPage{t.Event, t.Page}] == t.Bucket.Date)
}
