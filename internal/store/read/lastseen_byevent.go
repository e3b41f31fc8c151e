package read

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// RecencyByEvent has, for each user and each event that has them, the recency of the newest bucket that holds them.
type RecencyByEvent map[bitpage.Bit]map[string]Recency

// Raise gives a user a recency in an event, unless they have a greater one.
func (r RecencyByEvent) Raise(user bitpage.Bit, event string, recency Recency) {
	if r[user] == nil {
		r[user] = map[string]Recency{}
	}
	r[user][event] = max(r[user][event], recency)
}

// LastSeenByEvent is [Query.LastSeen] for each of a source's events apart.
//
// A user may be in another event on any day, so it looks at all the source's buckets, in each sheet once.
// It then narrows down what it has found, for as long as finer buckets are kept.
func (q *Query) LastSeenByEvent(
	ctx context.Context, source store.Source, now time.Time, users bitpage.Pages,
) (RecencyByEvent, error) {
	pages := slices.SortedFunc(maps.Keys(users), bitpage.Page.Compare)
	if err := q.catchUp(ctx, q.lanesWith([]store.Source{source}, pages)); err != nil {
		return nil, err
	}
	s := &eventSearch{query: q, selector: source.Event, now: now, users: users, found: RecencyByEvent{}}
	s.isFirst = !q.reader.cache.hasSearchedByEvent.Swap(true)
	for _, page := range pages {
		if err := s.add(ctx, q.found.AppendRefs(nil, source, page)); err != nil {
			return nil, err
		}
	}
	if err := s.drain(ctx); err != nil {
		return nil, err
	}
	for _, tier := range []calendar.Tier{calendar.Day, calendar.Hour} {
		if err := s.narrow(ctx, tier); err != nil {
			return nil, err
		}
	}
	return s.found, s.dropHidden(pages)
}

// eventSearch is one call of LastSeenByEvent.
type eventSearch struct {
	query    *Query
	selector string
	now      time.Time
	users    bitpage.Pages
	found    RecencyByEvent
	// isFirst is set for a process's first search, which has no reason yet to fetch thousands of sheets for later ones.
	isFirst bool

	// refs is the stored pages that wait for a round trip.
	refs []store.Ref
	turn turn
}

// add queues some stored pages, and looks at the queue once it fills a round trip.
func (s *eventSearch) add(ctx context.Context, refs []store.Ref) error {
	s.refs = append(s.refs, refs...)
	if len(s.refs) < store.PagesPerTrip {
		return nil
	}
	return s.drain(ctx)
}

// drain looks for the users in all the queued pages. Many go in batches, so that
// Redis works on one while the query goes through the one before and prepares the next.
func (s *eventSearch) drain(ctx context.Context) error {
	const batchPages = store.PagesPerTrip / 2
	earlier := &pageQueue{}
	for refs := range slices.Chunk(s.refs, batchPages) {
		queue := &pageQueue{query: s.query, only: s.users, anyOrder: true, buysNothing: s.isFirst, refs: refs}
		queue.hints = make([]fetchHint, len(refs))
		defer queue.dropSent()
		if len(s.refs) > batchPages {
			if err := queue.sendAhead(ctx); err != nil {
				return err
			}
		}
		if err := s.lookThrough(ctx, earlier); err != nil {
			return err
		}
		earlier = queue
	}
	s.refs = s.refs[:0]
	return s.lookThrough(ctx, earlier)
}

// lookThrough looks for the users in the pages of one batch.
func (s *eventSearch) lookThrough(ctx context.Context, queue *pageQueue) error {
	for len(queue.refs) > 0 {
		refs := queue.refs // whose first ones are those of the pages that are handed over
		err := queue.next(ctx, func(pages []queuedPage) error {
			defer s.turn.pause()
			for i := range pages {
				s.turn.work()
				s.lookAt(refs[i], &pages[i])
			}
			return redisrun.Diagnose(ctx.Err())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// lookAt notes the users whom one stored page has.
func (s *eventSearch) lookAt(ref store.Ref, page *queuedPage) {
	asked := s.users[ref.Page]
	recency := RecencyOf(ref.Bucket.Start, ref.Bucket.Tier)
	for _, users := range page.users {
		for offset := range roaring.Values(roaring.And(users, asked)) {
			s.found.Raise(bitpage.Bit{Page: ref.Page, Offset: offset}, ref.Event, recency)
		}
	}
	page.sheet.EachAmong(strings.TrimSuffix(s.selector, "*"), asked, func(event string, offset uint32) {
		if ident.Selects(s.selector, event) {
			s.found.Raise(bitpage.Bit{Page: ref.Page, Offset: offset}, event, recency)
		}
	})
}

// narrow looks at the finer buckets within those of a tier in which users were last seen, for their events alone.
func (s *eventSearch) narrow(ctx context.Context, tier calendar.Tier) error {
	cal := &s.query.found.Policy.Calendar
	oldest := cal.OldestWhole(tier-1, s.now).Start
	for place, events := range s.newestIn(tier) {
		bucket := cal.Buckets(place.recency.Start())[tier]
		span := calendar.Span{Start: max(bucket.Start, oldest), End: min(bucket.End, searchesUntil(s.now))}
		if span.Start >= span.End {
			continue
		}
		var slots [bitpage.Slots]bool
		for event := range events {
			slots[bitpage.SlotOf(event)] = true
		}
		isNeedless := func(ref store.Ref) bool {
			if ref.Sheet {
				return !slots[bitpage.SlotOf(ref.Event)]
			}
			return !events[ref.Event]
		}
		finer := store.Source{Event: s.selector, Cover: calendar.Cover{Span: span, Buckets: cal.Run(tier-1, span)}}
		refs := s.query.found.AppendRefs(nil, finer, place.page)
		if err := s.add(ctx, slices.DeleteFunc(refs, isNeedless)); err != nil {
			return err
		}
	}
	return s.drain(ctx)
}

// bucketPage is one page of one bucket.
type bucketPage struct {
	page    bitpage.Page
	recency Recency
}

// newestIn returns the pages of a tier in which users were last seen, each with the events in which they were.
func (s *eventSearch) newestIn(tier calendar.Tier) map[bucketPage]map[string]bool {
	newest := map[bucketPage]map[string]bool{}
	for user, events := range s.found {
		for event, recency := range events {
			if recency.Tier() != tier {
				continue
			}
			place := bucketPage{page: user.Page, recency: recency}
			if newest[place] == nil {
				newest[place] = map[string]bool{}
			}
			newest[place][event] = true
		}
	}
	return newest
}

// dropHidden takes out the users whom the query must not see. It fails if the cache may have lacked some users.
func (s *eventSearch) dropHidden(pages []bitpage.Page) error {
	for _, page := range pages {
		visible, err := s.query.mask(page, bitpage.Parts{s.users[page]})
		if err != nil {
			return err
		}
		for offset := range roaring.Values(roaring.AndNot(s.users[page], visible[0])) {
			delete(s.found, bitpage.Bit{Page: page, Offset: offset})
		}
	}
	return nil
}
