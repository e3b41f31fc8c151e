package aggregator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// Sighting is when a user was last active.
type Sighting struct {
	// At is the start of the newest minute, hour or day that holds the user.
	At time.Time `json:"at"`
	// Precision is the finest of Minute, Hour and Day that is still kept there.
	Precision Step `json:"precision"`
}

// Sightings says when some users were last active.
type Sightings struct {
	// Seen has an entry, by ID, for each user who was active in the window.
	Seen map[string]Sighting `json:"last_seen"`
	Coverage
}

// LastSeen returns when each of the users, one or thousands, was last active
// within the window. The zero Window is all that is kept.
func (e *Event) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return ask(e.agg, func() (Sightings, error) {
		if err := checkIDs(ids); err != nil {
			return Sightings{}, err
		}
		return query.Run(ctx, e.agg.engine, func(attempt *query.Attempt) (Sightings, error) {
			return readLastSeen(ctx, attempt, e.term(window), ids)
		})
	})
}

// LastSeen is [Event.LastSeen] for the default event.
func (a *Aggregator) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return a.active.LastSeen(ctx, window, ids)
}

// readLastSeen finds the newest bucket of the window that holds each user,
// and then narrows it down for as long as finer ones are kept.
func readLastSeen(ctx context.Context, attempt *query.Attempt, term query.Term, ids []string) (Sightings, error) {
	// Each sighting states its own precision, so a wider window misleads nobody.
	term.Window = cmp.Or(term.Window.Widen(), calendar.Period("all"))
	whole, err := attempt.Resolve(term)
	if err != nil {
		return Sightings{}, err
	}
	reading, err := attempt.Read(ctx, []store.Source{whole}, query.OnlyIDs(ids))
	if err != nil {
		return Sightings{}, err
	}

	search := &lastSeenSearch{reading: reading, event: term.Event, found: map[bitpage.Bit]calendar.Bucket{}}
	if err := search.look(ctx, reading.PagesOf(ids), slices.Clone(whole.Buckets)); err != nil {
		return Sightings{}, err
	}
	for _, tier := range []calendar.Tier{calendar.Day, calendar.Hour} {
		users, buckets := search.finerThan(attempt, tier)
		if err := search.look(ctx, users, buckets); err != nil {
			return Sightings{}, err
		}
	}

	seen := map[string]Sighting{}
	for _, id := range ids {
		if bucket, found := search.found[reading.BitOf(id)]; found {
			seen[id] = Sighting{At: attempt.Calendar.Time(bucket.Start), Precision: Step(bucket.Tier.String())}
		}
	}
	coverage, err := reading.Coverage(ctx, whole.Span)
	return Sightings{Seen: seen, Coverage: coverageOf(coverage)}, err
}

// lastSeenSearch has the newest bucket in which each user has been found so far.
type lastSeenSearch struct {
	reading *query.Reading
	event   string
	found   map[bitpage.Bit]calendar.Bucket
}

// finerThan returns the users who were found in a bucket of some tier whose
// finer buckets are still kept, and those finer buckets.
func (s *lastSeenSearch) finerThan(attempt *query.Attempt, tier calendar.Tier) (bitpage.Pages, []calendar.Bucket) {
	users := bitpage.Pages{}
	finer := map[calendar.Bucket][]calendar.Bucket{}
	for bit, bucket := range s.found {
		if bucket.Tier != tier {
			continue
		}
		if _, listed := finer[bucket]; !listed {
			finer[bucket] = attempt.Calendar.Finer(bucket, attempt.Now)
		}
		if len(finer[bucket]) > 0 {
			users.Add(bit)
		}
	}
	return users, slices.Concat(slices.Collect(maps.Values(finer))...)
}

// look goes through buckets, newest first, and takes users out of missing as it finds them.
// It starts with few buckets at a time, since most users who are asked about were seen lately.
func (s *lastSeenSearch) look(ctx context.Context, missing bitpage.Pages, buckets []calendar.Bucket) error {
	const mostAtOnce = 2048
	s.reading.Narrow(missing)
	slices.SortFunc(buckets, func(a, b calendar.Bucket) int { return cmp.Compare(b.Start, a.Start) })
	for atOnce := 2; len(buckets) > 0 && len(missing) > 0; atOnce = min(4*atOnce, mostAtOnce) {
		sources := make([]store.Source, min(atOnce, len(buckets)))
		for i := range sources {
			cover := calendar.Cover{Span: buckets[i].Span, Buckets: buckets[i : i+1]}
			sources[i] = store.Source{Event: s.event, Cover: cover}
		}
		err := s.reading.Walk(ctx, sources, func(page bitpage.Page, source int, parts bitpage.Parts) error {
			users := bitpage.Union(parts)
			for offset := range roaring.Values(users) {
				s.note(bitpage.Bit{Page: page, Offset: offset}, buckets[source])
			}
			missing[page].AndNot(users)
			return nil
		})
		if err != nil {
			return err
		}
		maps.DeleteFunc(missing, func(_ bitpage.Page, left *roaring.Bitmap) bool { return left.IsEmpty() })
		buckets = buckets[len(sources):]
	}
	return nil
}

// note keeps a coarse sighting over a finer one that is older.
func (s *lastSeenSearch) note(bit bitpage.Bit, bucket calendar.Bucket) {
	if known, found := s.found[bit]; !found || bucket.Start >= known.Start {
		s.found[bit] = bucket
	}
}
