package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Sighting is the newest bucket that holds a user.
type Sighting struct {
	At   time.Time
	Tier calendar.Tier
}

// Sightings has an entry for each user who was seen.
type Sightings struct {
	Seen map[string]Sighting
	Coverage
}

// LastSeen finds the newest bucket of the window's cover that holds each of
// some valid IDs, and then narrows it down for as long as finer ones are kept.
func (e *Engine) LastSeen(ctx context.Context, term Term, ids []string) (Sightings, error) {
	return Run(ctx, e, func(m Attempt) (Sightings, error) {
		// Each sighting states its own precision, so a wider window misleads nobody.
		whole, err := m.source(Term{term.Event, term.Window.Widen()}, calendar.Period("all"))
		if err != nil {
			return Sightings{}, err
		}
		r, err := e.read(ctx, m, []source{whole}, OnlyIDs(ids))
		if err != nil {
			return Sightings{}, err
		}
		s := &search{Reading: r, event: term.Event, found: map[bitpage.Bit]calendar.Bucket{}}
		err = s.look(ctx, slices.Clone(whole.Buckets))
		for _, tier := range []calendar.Tier{calendar.Day, calendar.Hour} {
			if err == nil {
				err = s.narrow(ctx, tier)
			}
		}
		seen := map[string]Sighting{}
		for _, id := range ids {
			if bucket, found := s.found[r.bitOf(id)]; found {
				seen[id] = Sighting{m.Time(bucket.Start), bucket.Tier}
			}
		}
		coverage, err := r.coverage(ctx, whole.Span, err)
		return Sightings{seen, coverage}, err
	})
}

// search looks for the users in reading.only, and takes them out as it finds them.
type search struct {
	*Reading
	event string
	found map[bitpage.Bit]calendar.Bucket
}

// narrow looks inside those found buckets that are of the given tier.
func (s *search) narrow(ctx context.Context, tier calendar.Tier) error {
	s.only = bitpage.Pages{}
	finer := map[calendar.Bucket][]calendar.Bucket{}
	for bit, bucket := range s.found {
		if bucket.Tier != tier {
			continue
		}
		if _, listed := finer[bucket]; !listed {
			finer[bucket] = s.Finer(bucket, s.now)
		}
		if len(finer[bucket]) > 0 {
			s.only.Add(bit)
		}
	}
	return s.look(ctx, slices.Concat(slices.Collect(maps.Values(finer))...))
}

// look goes through buckets, newest first, in growing steps: most users who
// are asked about were seen lately.
func (s *search) look(ctx context.Context, buckets []calendar.Bucket) error {
	const mostBuckets = 2048
	slices.SortFunc(buckets, func(a, b calendar.Bucket) int { return cmp.Compare(b.Start, a.Start) })
	for some := 2; len(buckets) > 0 && len(s.only) > 0; some = min(4*some, mostBuckets) {
		sources := make([]source, min(some, len(buckets)))
		for i := range sources {
			sources[i] = source{Event: s.event, Cover: calendar.Cover{Span: buckets[i].Span, Buckets: buckets[i : i+1]}}
		}
		buckets = buckets[len(sources):]
		err := s.walk(ctx, sources, s.pages(sources), func(page bitpage.Page, source int, found bitpage.Parts) error {
			users := bitpage.Union(found)
			for offset := range roaring.Values(users) {
				s.note(bitpage.Bit{Page: page, Offset: offset}, sources[source].Buckets[0])
			}
			s.only[page].AndNot(users)
			return nil
		})
		if err != nil {
			return err
		}
		maps.DeleteFunc(s.only, func(_ bitpage.Page, left *roaring.Bitmap) bool { return left.IsEmpty() })
	}
	return nil
}

// note keeps a coarse sighting over a finer one that is older.
func (s *search) note(bit bitpage.Bit, bucket calendar.Bucket) {
	if known, found := s.found[bit]; !found || bucket.Start >= known.Start {
		s.found[bit] = bucket
	}
}
