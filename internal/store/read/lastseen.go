package read

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// LastSeen returns the recency of the newest bucket in which the source has each user, or 0.
// The bucket is at least as fine as those that are kept there now: the cache can remember one that has expired.
//
// It asks each page's cached [lastSeenResult], and searches the buckets for the users of whom that cannot tell.
func (q *Query) LastSeen(ctx context.Context, source store.Source, now time.Time, users []bitpage.Bit) ([]Recency, error) {
	r := &lastSeenRun{query: q, source: source, now: now, users: users, found: make([]Recency, len(users))}
	r.kept = []store.Source{{Event: source.Event, Cover: calendar.Cover{Span: calendar.Span{End: source.End}}}}
	if source.End > now.Unix() {
		r.kept[0].End = math.MaxInt64
	}

	pages := make([]bitpage.Page, 0, 16)
	for _, user := range users {
		if !slices.Contains(pages, user.Page) {
			pages = append(pages, user.Page)
		}
	}
	pages = slices.DeleteFunc(pages, func(page bitpage.Page) bool { return !q.found.Has(source, page) })
	var lanes bitpage.LaneSet
	for _, page := range pages {
		lanes |= page.Lane.Set()
	}
	if err := q.catchUp(ctx, lanes); err != nil {
		return nil, err
	}
	for _, page := range pages {
		if err := r.askCache(ctx, page); err != nil {
			return nil, err
		}
	}
	if slices.Contains(r.found, unknownRecency) {
		return r.found, r.searchForUnknown(ctx)
	}
	return r.found, nil
}

// unknownRecency is that of a user who has to be searched for.
const unknownRecency Recency = math.MaxUint32

// lastSeenRun is one call of LastSeen.
type lastSeenRun struct {
	query  *Query
	source store.Source
	now    time.Time
	// kept is the one source that names the cached results. All windows that reach the present share those.
	kept []store.Source

	users []bitpage.Bit
	found []Recency // for each user
}

func (r *lastSeenRun) specOf(page bitpage.Page) resultSpec {
	return specOfQuery(lastSeenName, page, r.kept)
}

// use calls do under the cache's lock if the page has a current result.
func (r *lastSeenRun) use(page bitpage.Page, do func(*lastSeenResult)) (found bool) {
	q, spec := r.query, r.specOf(page)
	return useResult(q.reader.cache, &spec, q.now, func(result *lastSeenResult) {
		if result.keepRevision == q.found.Policy.KeepRevision {
			do(result)
		} else { // it may remember days that Redis has given up
			q.reader.cache.outdate(result.entry)
		}
	})
}

// askCache sets what was found for each user of a page. It first reads more into the page's result, if that is due.
func (r *lastSeenRun) askCache(ctx context.Context, page bitpage.Page) error {
	var isAnswered, isDue bool
	var update *lastSeenUpdate
	if !r.query.isErasingIn(page) {
		r.use(page, func(result *lastSeenResult) {
			isAnswered = len(result.unread) == 0
			isComplete := isAnswered && r.answerFrom(result, page)
			isDue = !isAnswered || (!isComplete && result.credit > 0 && result.from > r.source.Start)
			if isDue && !r.query.isReused {
				update = result.beginUpdate()
			}
		})
	}
	if isDue && r.query.isReused {
		return ErrNotCached
	}
	if update != nil {
		var err error
		if isAnswered, err = r.update(ctx, page, update); err != nil {
			return err
		}
	}
	if !isAnswered || !r.query.isSynced(page.Lane) {
		r.answerFrom(&lastSeenResult{from: math.MaxInt64}, page)
	}
	return nil
}

// answerFrom sets what was found for each user of a page, and reports whether the result could tell of them all.
func (r *lastSeenRun) answerFrom(result *lastSeenResult, page bitpage.Page) (isComplete bool) {
	from := result.from
	if r.now.Unix() < result.readAt { // it lacks the finer buckets that had expired by then
		from = math.MaxInt64
	}
	isComplete = true
	for i, user := range r.users {
		if user.Page != page {
			continue
		}
		recency := result.table.of(user.Offset)
		switch start := recency.Start(); {
		case start < r.source.Start && from <= r.source.Start:
			r.found[i] = 0
		case start >= from && r.isInWindow(recency):
			r.found[i] = recency
		default: // the newest bucket is older than what has been read, or lies past the window
			r.found[i] = unknownRecency
			isComplete = false
		}
	}
	return isComplete
}

// isInWindow reports whether a search would find a bucket that does not start before the window.
func (r *lastSeenRun) isInWindow(recency Recency) bool {
	start := recency.Start()
	if recency.Tier() < calendar.Day {
		return start < min(r.source.End, searchesUntil(r.now))
	}
	// It may be from a mark for a date, which a window has only if it has the whole day.
	i, found := slices.BinarySearchFunc(r.source.Buckets, start, func(b calendar.Bucket, start int64) int {
		return cmp.Compare(b.Start, start)
	})
	return found && r.source.Buckets[i].Tier == calendar.Day
}

// searchesUntil is how far ahead a search for a few users looks for the minutes and hours of a clock that is fast.
func searchesUntil(now time.Time) int64 { return now.Add(calendar.Grace).Unix() }

func (r *lastSeenRun) newSearch() *search {
	return &search{query: r.query, event: r.source.Event, now: r.now, until: searchesUntil(r.now), cost: map[bitpage.Page]int{}}
}

// searchForUnknown finds the users of whom the cache could not tell, and credits each page's result with the cost.
func (r *lastSeenRun) searchForUnknown(ctx context.Context) error {
	missing := bitpage.Pages{}
	for i, user := range r.users {
		if r.found[i] == unknownRecency {
			missing.Add(user)
		}
	}
	s := r.newSearch()
	if err := s.run(ctx, missing, r.query.Days(r.source.Event).Among(r.source.Buckets)); err != nil {
		return err
	}
	newest := map[bitpage.Bit]Recency{}
	for _, f := range s.findings {
		for offset := range roaring.Values(f.users) {
			user := bitpage.Bit{Page: f.page, Offset: offset}
			newest[user] = max(newest[user], f.recency())
		}
	}
	for i, user := range r.users {
		if r.found[i] == unknownRecency {
			r.found[i] = newest[user]
		}
	}
	for page, cost := range s.cost {
		r.credit(page, cost)
	}
	return nil
}

// credit adds to the credit of a page's result, and begins an empty result if there is none.
func (r *lastSeenRun) credit(page bitpage.Page, cost int) {
	// firstPrice keeps a few cheap searches from reading anything.
	const firstPrice = 32
	if r.use(page, func(result *lastSeenResult) { result.credit += cost }) {
		return
	}
	q := r.query
	result := &lastSeenResult{
		source: &r.kept[0], keepRevision: q.found.Policy.KeepRevision, from: math.MaxInt64, credit: cost - firstPrice,
	}
	if e := q.reader.cache.beginResult(r.specOf(page), result, q.now); e != nil {
		q.reader.followers[page.Lane].fill(e, nil, func() { result.entry = e })
	}
}
