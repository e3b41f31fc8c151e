package read

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// pageQueue gets some pages in order, from the cache or from Redis.
type pageQueue struct {
	query *Query
	// only and skipCache are as in Plan.
	only      bitpage.Pages
	skipCache bool
	// anyOrder lets the pages that a trip has brought pass those that it has not, by changing places in refs. Otherwise
	// they wait, and a look inside a page, which is not cached, is made again. No sheet may then be queued twice.
	anyOrder bool
	// buysNothing keeps to looks inside pages where the cache would have some fetched instead.
	buysNothing bool
	// refs is the pages that have not been handed over yet, and hints has one for each.
	refs  []store.Ref
	hints []fetchHint
	// lacksSummaries is set if any hint has lacksSummary. The queue's owner must then replace those refs.
	lacksSummaries bool
	// sent is the next round trip, if sendAhead has begun it.
	sent *queuedTrip
}

// queuedTrip is the next pages of a queue, and the round trip for those that the cache lacks.
type queuedTrip struct {
	pages []queuedPage
	// fetch makes the round trip, or waits for it. release gives back its memory.
	fetch, release func()
}

// fetchHint is what an earlier round trip has told of a page.
type fetchHint struct {
	// size is 0 until Redis has told.
	size int
	// cameEarly is set for a page that came ahead of those before it, and so is in the cache unless that is full.
	cameEarly bool
	// halfRead is the fetch that has begun, if only the page's value is still to come.
	halfRead *pageFetch
	// lacksSummary is set for a summary whose days have to be read instead.
	lacksSummary bool
}

// queuedPage is one page of a round trip.
type queuedPage struct {
	users bitpage.Parts
	// sheet takes the place of users for a sheet.
	sheet bitpage.Sheet
	// repeats, unless it is 0, is how many pages earlier the trip has the same sheet, for another event of its slot.
	repeats int
	// isPartial is set if Redis has only looked for some users.
	isPartial bool
	// fetch is nil if the cache had the page.
	fetch *pageFetch
}

// pageFetch is a page that is asked of Redis, and its place in the cache.
type pageFetch struct {
	stored store.StoredPage
	load   pageLoad
}

// takeTrip returns the next round trip, which has its memory reserved. Its pages must then be handed over or abandoned.
func (queue *pageQueue) takeTrip(ctx context.Context) (*queuedTrip, error) {
	if sent := queue.sent; sent != nil {
		queue.sent = nil
		return sent, nil
	}
	q := queue.query
	trip, aheadBytes := queue.newTrip()
	pages := queue.planTrip(trip)
	if trip.IsEmpty() {
		return &queuedTrip{pages: pages, fetch: func() {}, release: func() {}}, nil
	}
	if q.isReused {
		queue.abandon(pages)
		return nil, ErrNotCached
	}
	release, err := reserve(ctx, q.store.Redis, trip)
	if err != nil {
		queue.abandon(pages)
		return nil, err
	}
	queue.getAhead(ctx, queue.hints[len(pages):], aheadBytes)
	return &queuedTrip{pages: pages, fetch: func() { q.store.Fetch(ctx, trip, &q.dictionary) }, release: release}, nil
}

// next makes at most one round trip, and hands use the pages up to the first that it did not bring.
// The trip's memory stays reserved until use has returned.
func (queue *pageQueue) next(ctx context.Context, use func([]queuedPage) error) (err error) {
	trip, err := queue.takeTrip(ctx)
	if err != nil {
		return err
	}
	q, pages := queue.query, trip.pages
	defer func() {
		trip.release()
		if err != nil {
			queue.abandon(pages)
		}
	}()
	trip.fetch()
	now := q.store.Now()
	ready := 0
	for i := range pages {
		page := &pages[i]
		if fetch := page.fetch; fetch != nil {
			queue.hints[i] = fetchHint{size: fetch.stored.Size}
			switch {
			case fetch.stored.IsHalfRead():
				queue.hints[i].halfRead = fetch
				continue
			case fetch.stored.Unread || fetch.stored.LacksSummary:
				q.reader.cache.abandon(fetch.load.entry)
				queue.hints[i].lacksSummary = fetch.stored.LacksSummary
				queue.lacksSummaries = queue.lacksSummaries || fetch.stored.LacksSummary
				continue
			}
			if err := queue.takeFetched(ctx, page, now); err != nil {
				return err
			}
		}
		if page.repeats > 0 {
			page.sheet = pages[i-page.repeats].sheet
			page.isPartial = pages[i-page.repeats].isPartial
		}
		switch {
		case queue.anyOrder:
			pages[ready], pages[i] = pages[i], pages[ready]
			queue.refs[ready], queue.refs[i] = queue.refs[i], queue.refs[ready]
			queue.hints[ready], queue.hints[i] = queue.hints[i], queue.hints[ready]
			ready++
		case ready == i:
			ready++
		default:
			queue.hints[i].cameEarly = true
		}
	}
	queue.refs = queue.refs[ready:]
	queue.hints = queue.hints[ready:]
	return use(pages[:ready])
}

// abandon gives up the cache's entries for the pages of a round trip that has failed, and for those that are half read.
func (queue *pageQueue) abandon(pages []queuedPage) {
	cache := queue.query.reader.cache
	for _, page := range pages {
		if page.fetch != nil {
			cache.abandon(page.fetch.load.entry)
		}
	}
	for i := range queue.hints {
		queue.abandonHalfRead(i)
	}
}

// abandonHalfRead gives up the fetch of a queued page, if one has begun.
func (queue *pageQueue) abandonHalfRead(i int) {
	if hint := &queue.hints[i]; hint.halfRead != nil {
		queue.query.reader.cache.abandon(hint.halfRead.load.entry)
		hint.halfRead = nil
	}
}

// planTrip takes the next pages from the cache or adds them to a trip, until that is full.
func (queue *pageQueue) planTrip(trip *store.Trip) []queuedPage {
	q := queue.query
	pages := make([]queuedPage, 0, min(len(queue.refs), store.PagesPerTrip))
	var cached bitpage.Parts // one array for all the pages
	wants := map[bitpage.Page]store.Want{}
	var sheetsAt map[pageKey]int
	mayBuy := !queue.buysNothing && !queue.skipCache && !q.isReused
	bought := 0
	for i, ref := range queue.refs {
		if ref.Sheet {
			key := keyOf(ref)
			if first, isRepeat := sheetsAt[key]; isRepeat {
				queue.abandonHalfRead(i) // the days of a lacking summary may have been queued before it
				pages = append(pages, queuedPage{repeats: i - first})
				continue
			}
			if sheetsAt == nil { // most of the refs from here on are sheets, and a map is slow to grow
				sheetsAt = make(map[pageKey]int, cap(pages)-min(i, cap(pages)))
			}
			sheetsAt[key] = i
		}
		halfRead := queue.hints[i].halfRead
		before := len(cached)
		var sheet bitpage.Sheet
		var found bool
		if ref.Sheet {
			sheet, found = q.reader.cache.sheet(ref)
		} else {
			cached, found = q.reader.cache.page(cached, ref)
		}
		if found {
			queue.abandonHalfRead(i) // another query has been quicker
			pages = append(pages, queuedPage{users: cached[before:], sheet: sheet})
			continue
		}
		if halfRead != nil {
			if !trip.Add(&halfRead.stored) {
				break
			}
			pages = append(pages, queuedPage{fetch: halfRead})
			continue
		}

		// Redis tells a page's size only if it would send the page.
		looksInside := queue.hints[i].size == 0 && q.looksInside(ref, queue.only)
		if looksInside && mayBuy && q.reader.cache.buysPage(ref, bought) {
			looksInside = false
			bought++
		}
		keep := !looksInside && !queue.skipCache
		load := q.reader.followers[ref.Page.Lane].beginPage(ref, keep, q.expiryOf(ref))
		fetch := &pageFetch{load: load}
		fetch.stored = store.StoredPage{Ref: ref, At: ref.Location(), Known: load.known, Size: queue.hints[i].size}
		if looksInside {
			if _, made := wants[ref.Page]; !made {
				wants[ref.Page] = store.WantOnly(queue.only[ref.Page])
			}
			fetch.stored.Want = wants[ref.Page]
		}
		if queue.hints[i].cameEarly && load.known != (store.PageCopy{}) {
			fetch.stored.Size = 0 // Redis will most likely say that it has stayed the same
		}
		if !trip.Add(&fetch.stored) {
			q.reader.cache.abandon(load.entry)
			break
		}
		pages = append(pages, queuedPage{fetch: fetch, isPartial: looksInside})
	}
	return pages
}

// expiryOf returns until when a query can count on a page. For a summary, that goes by its first day.
func (q *Query) expiryOf(ref store.Ref) time.Time {
	cal := q.found.Policy.Calendar
	if ref.IsSummary() {
		return cal.Expires(cal.Buckets(ref.Bucket.Start)[calendar.Day])
	}
	return cal.Expires(ref.Bucket)
}

// reserve takes room for a trip among those of the other queries. Where there is none, a trip waits only
// for pages whose size it knows, so that a question with a small answer never queues behind large ones.
func reserve(ctx context.Context, redis *redisrun.Runner, trip *store.Trip) (release func(), err error) {
	const unreservedBytes = 32 << 10
	if release, reserved := redis.TryReserve(trip.SizedBytes + trip.UnsizedBytes); reserved {
		return release, nil
	}
	trip.UnsizedBytes = min(trip.UnsizedBytes, unreservedBytes)
	if trip.SizedBytes <= unreservedBytes {
		return func() {}, nil
	}
	return redis.Reserve(ctx, trip.SizedBytes)
}

// takeFetched gives the cache a page that Redis has answered for, and sets the page's users.
func (queue *pageQueue) takeFetched(ctx context.Context, page *queuedPage, now time.Time) error {
	q := queue.query
	if err := q.checkFetched(ctx, page.fetch, now); err != nil {
		return err
	}
	stored := &page.fetch.stored
	lane := stored.At.Lane
	follower := q.reader.followers[lane]
	q.checkEpoch(ctx, lane, stored.Lane.Epoch)
	follower.noteFetch(stored.Lane)
	if known := &q.lanes[lane]; !slices.Contains(known.heads, stored.Lane.Head) {
		known.heads = append(known.heads, stored.Lane.Head)
	}
	if load := page.fetch.load; stored.Ref.Sheet {
		page.sheet = follower.fillSheet(load, stored.Copy().Sheet, stored.Lane.Head)
	} else {
		page.users = follower.fillPage(load, stored.Copy(), stored.Lane.Head)
	}
	return nil
}

// checkFetched fails if the page could not be read, or may lack users that it had when the query began.
func (q *Query) checkFetched(ctx context.Context, fetch *pageFetch, now time.Time) error {
	stored := &fetch.stored
	if stored.Damaged {
		_ = q.store.NoteLoss(ctx, q.found.Meta.Epoch, q.store.LossOf(stored.Ref.Bucket)) // or else the next query does
	}
	switch {
	case stored.Err != nil:
		return stored.Err
	case !now.Before(fetch.load.entry.expires):
		const advice = "the query took so long that the start of its window has expired: ask again"
		return redisrun.Advise(redisrun.Stale, advice, errors.New(stored.At.Name))
	case stored.Lane.Folded < fetch.load.minFolded:
		return redisrun.Fail(redisrun.Stale, errors.New("a failover has undone a fold"))
	case stored.Lane.KeepRevision > q.found.Policy.KeepRevision: // the page may have been discarded
		return q.store.CheckKeepPolicy(ctx, &q.found, stored.At.Lane, stored.Lane.KeepRevision)
	}
	return nil
}
