package read

import (
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// resultLife is for how long a result stays without being asked for.
	resultLife = time.Hour
	// slidingResultLife is the same for the users of a sliding window, which are useless after a minute.
	slidingResultLife = 2 * time.Minute
	// longHistory is how many buckets or days make a result worth following the journal for between queries.
	longHistory = 90
)

// The names of the results that this package works out itself.
const (
	unionName   = "union"
	byEventName = "by event"
)

// specOfUsers describes a result that holds the users of a single source, which must have buckets.
func specOfUsers(name string, page bitpage.Page, source []store.Source) resultSpec {
	buckets := source[0].Buckets
	spec := resultSpec{name: name, page: page, sources: source, life: resultLife, isLong: len(buckets) >= longHistory}
	if buckets[0].Tier < calendar.Day || buckets[len(buckets)-1].Tier < calendar.Day {
		spec.life = slidingResultLife
	}
	return spec
}

// specOfQuery describes a query's own result, whose sources may list no buckets.
func specOfQuery(name string, page bitpage.Page, sources []store.Source) resultSpec {
	const daySeconds = 24 * 60 * 60
	first := &sources[0]
	isLong := len(first.Buckets) >= longHistory || first.End-first.Start >= longHistory*daySeconds
	return resultSpec{name: name, page: page, sources: sources, life: resultLife, isLong: isLong}
}

// beginResult is [cache.beginResult]. The query must call checkRegistry before it fills the entry.
func (q *Query) beginResult(spec resultSpec, result content) *cacheEntry {
	e := q.reader.cache.beginResult(spec, result, q.now)
	if e != nil {
		q.begun = append(q.begun, e)
	}
	return e
}

// fillResult is [follower.fill] for a result that was worked out from the query's fetches.
func (q *Query) fillResult(e *cacheEntry, set func()) {
	q.reader.followers[e.lane].fill(e, q.lanes[e.lane].heads, set)
}

// checkRegistry gives up the results that were just begun if the registry has grown since the query read it. They would
// lack the new pages: the cache has passed their records already, and the query does not know to read them.
func (q *Query) checkRegistry(ctx context.Context) error {
	if len(q.begun) == 0 {
		return nil
	}
	isCurrent, err := q.hasCurrentRegistry(ctx)
	if !isCurrent {
		for _, e := range q.begun {
			q.reader.cache.distrust(e)
		}
	}
	q.begun = nil
	return err
}

func (q *Query) hasCurrentRegistry(ctx context.Context) (bool, error) {
	if !q.store.Registry.HasCurrentGroups(&q.found) {
		return false, nil
	}
	if q.isReused {
		return q.store.Registry.HasCurrentEntries(&q.found, q.events), nil
	}
	mayLackPages := func(e *cacheEntry) bool { return q.hasPassedRegistry(e.lane) }
	if len(q.events) == 0 || !slices.ContainsFunc(q.begun, mayLackPages) {
		return true, nil
	}
	latest, err := q.store.ReadMetadata(ctx, q.events...)
	if err != nil {
		return false, err
	}
	hasChanged := func(event string) bool { return !maps.Equal(latest.Registry[event], q.found.Registry[event]) }
	return maps.Equal(latest.SheetPages, q.found.SheetPages) && !slices.ContainsFunc(q.events, hasChanged), nil
}

// Results is what earlier queries have worked out from each of some pages, and the way to cache it for the others.
// The zero value has nothing and keeps nothing.
type Results[T any] struct {
	query *Query
	// spec lacks only the page.
	spec resultSpec
	// pages is in ascending order. A series has results for each step, for which maps would take most of its time.
	pages []pageResult[T]
}

// pageResult is either a result that was found, with its value at that time, or an entry to put one in.
type pageResult[T any] struct {
	page  bitpage.Page
	value T
	found bool

	entry  *cacheEntry
	result *queryResult[T]
	// masked is the lane's count when the results were opened.
	masked int
	// mask is that of the page's [Conditions].
	mask uint64
}

// Conditions is what a page's result depends on that the cache knows nothing of.
type Conditions struct {
	// HasPending is set if the sources have pending marks in the page. It then has no result, and gets none.
	HasPending bool
	// Mask stands for the users that the query leaves out. A result serves only the queries that have the same.
	Mask uint64
}

// OpenResults looks up what was worked out from each page of the sources' spans. It finds a result only if no user
// there has changed since. The name and the first source must identify it. The caller reads the other pages, puts their
// results in, and must call Close.
func OpenResults[T any](
	ctx context.Context, q *Query, name string, sources []store.Source, pages []bitpage.Page,
	conditionsOf func(bitpage.Page) Conditions,
) (Results[T], error) {
	return openResults[T](ctx, q, name, false, sources, pages, conditionsOf)
}

// OpenCopies is [OpenResults] for results that are not much smaller than their pages. The cache gives those up first.
func OpenCopies[T any](
	ctx context.Context, q *Query, name string, sources []store.Source, pages []bitpage.Page,
	conditionsOf func(bitpage.Page) Conditions,
) (Results[T], error) {
	return openResults[T](ctx, q, name, true, sources, pages, conditionsOf)
}

func openResults[T any](
	ctx context.Context, q *Query, name string, areCopies bool,
	sources []store.Source, pages []bitpage.Page, conditionsOf func(bitpage.Page) Conditions,
) (Results[T], error) {
	if len(sources) == 0 {
		return Results[T]{}, nil
	}
	var lanes bitpage.LaneSet
	for _, page := range pages {
		if page.Lane < bitpage.Lanes {
			lanes |= page.Lane.Set()
		}
	}
	if err := q.catchUp(ctx, lanes); err != nil {
		return Results[T]{}, err
	}
	spec := specOfQuery(name, bitpage.Page{}, sources)
	spec.isCopy = areCopies
	results := Results[T]{query: q, spec: spec, pages: make([]pageResult[T], 0, len(pages))}
	for _, page := range pages {
		if page.Lane >= bitpage.Lanes || q.isErasingIn(page) {
			continue
		}
		if conditions := conditionsOf(page); !conditions.HasPending {
			results.pages = append(results.pages, pageResult[T]{page: page, masked: q.lanes[page.Lane].masked, mask: conditions.Mask})
		}
	}
	slices.SortFunc(results.pages, func(a, b pageResult[T]) int { return a.page.Compare(b.page) })
	results.lookUp()
	results.beginLacking()
	return results, nil
}

// lookUp takes what the cache has of each page, whatever its mask.
func (r Results[T]) lookUp() {
	if len(r.pages) == 0 {
		return
	}
	q, c := r.query, r.query.reader.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	group := c.useGroup(&r.spec, q.now)
	for i := range r.pages {
		opened := &r.pages[i]
		if result, found := currentResult[*queryResult[T]](c, group, opened.page); found {
			opened.result = result
			opened.value = result.value
		}
	}
}

// beginLacking decides which of the results that were looked up can be served, and begins those that are lacking.
func (r Results[T]) beginLacking() {
	q, spec := r.query, r.spec
	versions := q.dictionary.LatestVersions()
	for i := range r.pages {
		opened := &r.pages[i]
		lane := opened.page.Lane
		var knownNames uint32
		if lane.HoldsNames() {
			knownNames = versions[lane.Partition()].Count
		}
		if opened.result != nil && opened.result.mask == opened.mask {
			// A result of a later dictionary may count names that this query does not know.
			opened.found = opened.result.knownNames <= knownNames && q.isSynced(lane)
			continue
		}
		spec.page = opened.page
		if opened.result != nil {
			q.reader.cache.discardResult(spec, opened.result)
		}
		opened.result = &queryResult[T]{sources: spec.sources, knownNames: knownNames, mask: opened.mask}
		opened.entry = q.beginResult(spec, opened.result)
	}
}

// of returns what was opened for a page, or the zero value.
func (r *Results[T]) of(page bitpage.Page) pageResult[T] {
	i := sort.Search(len(r.pages), func(i int) bool { return r.pages[i].page.Compare(page) >= 0 })
	if i == len(r.pages) || r.pages[i].page != page {
		return pageResult[T]{}
	}
	return r.pages[i]
}

// isErasingIn reports whether any user of the page is being erased.
func (q *Query) isErasingIn(page bitpage.Page) bool {
	if page.Lane.HoldsNames() {
		return q.dictionary.Erasing(page.Lane)[page] != nil
	}
	return q.lanes[page.Lane].erasing[page] != nil
}

// Get returns a page's result, if the cache had it when the results were opened.
func (r Results[T]) Get(page bitpage.Page) (value T, found bool) {
	if opened := r.of(page); opened.found {
		return opened.value, true
	}
	return value, false
}

// Split returns those of some pages that have a result, and the others.
func (r Results[T]) Split(pages []bitpage.Page) (found, others []bitpage.Page) {
	for _, page := range pages {
		if r.of(page).found {
			found = append(found, page)
		} else {
			others = append(others, page)
		}
	}
	return found, others
}

// Room returns how many bytes the cache has for all its pages and results.
func (r Results[T]) Room() int64 {
	if r.query == nil {
		return 0
	}
	return r.query.reader.cache.room()
}

// HasFetched reports whether the query has had to fetch anything from a page's lane.
func (r Results[T]) HasFetched(page bitpage.Page) bool {
	return r.query != nil && page.Lane < bitpage.Lanes && len(r.query.lanes[page.Lane].heads) > 0
}

// Awaits reports whether the cache still waits for a page's result. It stops waiting when it has no room for more.
func (r Results[T]) Awaits(page bitpage.Page) bool {
	entry := r.of(page).entry
	return entry != nil && r.query.reader.cache.mayServe(entry)
}

// Put offers the cache a page's result, which takes so many bytes, in the place of any that was found. The page must
// have been read since OpenResults. A result is not kept if any users were hidden from the query meanwhile.
func (r Results[T]) Put(page bitpage.Page, value T, bytes int) {
	opened := r.of(page)
	if (opened.entry == nil && !opened.found) || r.query.lanes[page.Lane].masked != opened.masked {
		return
	}
	set := func() {
		opened.result.value = value
		opened.result.size = int64(bytes)
	}
	if opened.found {
		spec := r.spec
		spec.page = page
		r.query.reader.cache.reviseResult(spec, opened.result, set)
	} else {
		r.query.fillResult(opened.entry, set)
	}
}

// Close lets other queries work out the results that were not put in.
func (r Results[T]) Close() {
	for _, opened := range r.pages {
		r.query.reader.cache.abandon(opened.entry)
	}
}
