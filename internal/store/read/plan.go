package read

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// Order is the order in which a read visits pages and sources.
type Order int

const (
	// PageByPage goes through the plan's Pages, and visits every source of one before the next.
	PageByPage Order = iota
	// SourceBySource goes through the sources, and visits each one's own pages in ascending order.
	// A visit that ends the read with an error then knows which sources are whole.
	SourceBySource
)

// Plan says what to read, and what to do with it.
type Plan struct {
	Sources []store.Source
	Order   Order
	// Pages is for PageByPage alone.
	Pages []bitpage.Page
	// Only, unless it is nil, is the users who matter. What is visited is then exact for those alone.
	// A visit may take users out of it.
	Only bitpage.Pages
	// SkipCache adds nothing to the cache, which suits a long history that is read once.
	SkipCache bool
	// SkipResults adds only pages to the cache, which suits a question that caches a smaller result of its own.
	SkipResults bool

	// Visit is given a source's users in a page. The source is an index into Sources.
	// It must not call Read or wait for anything, since other long queries may be waiting for it.
	Visit func(page bitpage.Page, source int, users bitpage.Parts) error
	// VisitEvents, if it is set, takes the place of Visit for patterns, and is given each event's users apart.
	// It must neither change the map nor keep it. Unless results are skipped, it runs under the cache's lock and must be quick.
	//
	// Only a pattern's sheets are then read. They hold all its users, apart from those in the keys of its
	// [Query.Owners]. An owner that is a source of the same plan has only those keys read.
	VisitEvents func(page bitpage.Page, source int, events UsersByEvent, log EventLog) error
}

// Read visits the users that a plan asks for, and fails if any cannot be read.
// It holds one round trip's worth of Redis's pages at a time, however many a source has.
func (q *Query) Read(ctx context.Context, plan Plan) error {
	// The short way takes the registry's word that a page is empty. A result that has been begun needs that checked first.
	if plan.Order == PageByPage && len(plan.Sources) == 1 && plan.VisitEvents == nil && len(q.begun) == 0 {
		visited, err := q.visitUnions(&plan)
		if err != nil || visited == len(plan.Pages) {
			return err
		}
		plan.Pages = plan.Pages[visited:]
	}
	run := &planRun{query: q, plan: plan}
	defer run.abandon()
	defer run.turn.pause()
	if plan.Order == SourceBySource {
		return run.sourceBySource(ctx)
	}
	return run.pageByPage(ctx)
}

// planRun is one call of Read. It queues visits until their stored pages fill a round trip, and then makes them.
type planRun struct {
	query  *Query
	plan   Plan
	visits []queuedVisit
	turn   turn
	// refs is the stored pages that the visits need, in their order.
	refs []store.Ref
	// sheets and lists are kept for their capacity.
	sheets []bitpage.Sheet
	lists  []bitpage.Offsets
	// closedMonths is nil until a visit may have use for a summary. wholeMonths is kept for its capacity.
	closedMonths []calendar.Days
	wholeMonths  []wholeMonth
}

// queuedVisit gathers one source's users in one page.
type queuedVisit struct {
	page   bitpage.Page
	source int
	// unread is how many of its stored pages are still to come.
	unread int
	users  bitpage.Parts
	// events takes the place of users for VisitEvents. It may belong to the cache once unread is 0.
	events *eventSet
	// entry is the cached result to fill with the users, or nil.
	entry *cacheEntry
}

func (r *planRun) pageByPage(ctx context.Context) error {
	sources, pages := r.plan.Sources, r.plan.Pages
	if err := r.query.catchUp(ctx, r.query.lanesWith(sources, pages)); err != nil {
		return err
	}
	r.visits = make([]queuedVisit, 0, min(len(pages)*len(sources), 64))
	for _, page := range pages {
		for source := range sources {
			if err := r.add(ctx, page, source); err != nil {
				return err
			}
		}
	}
	return r.drain(ctx)
}

// lanesWith returns the lanes of those pages in which any of the sources may have users.
func (q *Query) lanesWith(sources []store.Source, pages []bitpage.Page) (lanes bitpage.LaneSet) {
	for _, page := range pages {
		if slices.ContainsFunc(sources, func(s store.Source) bool { return q.found.Has(s, page) }) {
			lanes |= page.Lane.Set()
		}
	}
	return lanes
}

func (r *planRun) sourceBySource(ctx context.Context) error {
	pagesOfSource := make([][]bitpage.Page, len(r.plan.Sources))
	var lanes bitpage.LaneSet
	for i, source := range r.plan.Sources {
		pagesOfSource[i] = r.pagesOf(source)
		for _, page := range pagesOfSource[i] {
			lanes |= page.Lane.Set()
		}
	}
	if err := r.query.catchUp(ctx, lanes); err != nil {
		return err
	}
	for source, pages := range pagesOfSource {
		for _, page := range pages {
			if err := r.add(ctx, page, source); err != nil {
				return err
			}
		}
	}
	return r.drain(ctx)
}

// pagesOf returns, in order, those pages of a source that the plan has to read.
func (r *planRun) pagesOf(source store.Source) []bitpage.Page {
	found, only := &r.query.found, r.plan.Only
	return slices.DeleteFunc(found.Pages(source.Event, source.Buckets), func(page bitpage.Page) bool {
		return (r.isByEvent(source) && !found.SheetPages[page]) || (only != nil && only[page] == nil)
	})
}

func (r *planRun) isByEvent(source store.Source) bool {
	return r.plan.VisitEvents != nil && ident.IsPattern(source.Event)
}

// add queues a visit, and makes those that are queued once they fill a round trip.
// A visit that needs nothing from Redis is made at once, so that a large result is not held for long.
func (r *planRun) add(ctx context.Context, page bitpage.Page, source int) error {
	const visitsPerTrip = 4 * store.PagesPerTrip
	r.visits = append(r.visits, r.newVisit(page, source))
	needsRedis := len(r.refs) > 0 || len(r.query.begun) > 0
	if !needsRedis || len(r.refs) >= store.PagesPerTrip || len(r.visits) >= visitsPerTrip {
		return r.drain(ctx)
	}
	return nil
}

// newVisit returns a visit that has its users from a cached result, or else adds the pages that it needs to refs.
func (r *planRun) newVisit(page bitpage.Page, index int) queuedVisit {
	q, source := r.query, r.plan.Sources[index]
	visit := queuedVisit{page: page, source: index}
	hasUsers := q.found.Has(source, page)
	worthCaching := hasUsers && r.isWorthCaching(source)
	if worthCaching && r.takeCached(&visit) {
		return visit
	}

	before := len(r.refs)
	r.refs = r.appendRefs(r.refs, source, page)
	r.refs = r.refs[:before+len(r.withSummaries(r.refs[before:], source))]
	looksInside := func(ref store.Ref) bool { return q.looksInside(ref, r.plan.Only) }
	if worthCaching && !slices.ContainsFunc(r.refs[before:], looksInside) {
		visit.entry = r.beginCached(&visit)
	}
	q.noteUpcoming(r.refs[before:])
	// This comes after the entry is begun, so that every change is in the sheets or reaches the entry.
	var missing []store.Ref
	r.sheets, missing = q.reader.cache.takeSheets(r.sheets[:0], r.refs[before:])
	r.addSheets(&visit, r.sheets)
	r.refs = r.refs[:before+len(missing)]
	visit.unread = len(missing)
	return visit
}

// addSheets gives a visit its source's users in some sheets.
func (r *planRun) addSheets(visit *queuedVisit, sheets []bitpage.Sheet) {
	source := &r.plan.Sources[visit.source]
	if r.isByEvent(*source) {
		if visit.events == nil {
			visit.events = &eventSet{}
		}
		if r.plan.SkipResults && len(source.Buckets) == 1 {
			visit.events.borrowSheets(sheets, source.Event, r.query.found.EventCount(source.Event))
		} else {
			visit.events.addSheets(sheets, source.Event)
		}
		return
	}
	r.lists = r.lists[:0]
	for _, sheet := range sheets {
		r.lists = sheet.AppendUsers(r.lists, source.Event)
	}
	switch only := r.plan.Only[visit.page]; {
	case len(r.lists) == 0:
	case only != nil && only.GetCardinality() < severalUsers && !r.isWorthCaching(*source):
		visit.users = append(visit.users, fewAmong(r.lists, only))
	default:
		visit.users = append(visit.users, bitpage.BitmapOfAll(r.lists))
	}
}

// isWorthCaching reports whether a source's users get a cached result. A page of one bucket is in the
// cache as it is, and would be there twice for each step of a series.
func (r *planRun) isWorthCaching(source store.Source) bool {
	if r.plan.SkipCache || r.plan.SkipResults {
		return false
	}
	if r.hasLargeSteps() {
		return ident.IsPattern(source.Event)
	}
	isAlone := len(r.plan.Sources) == 1 && r.plan.Only == nil
	return isAlone || len(source.Buckets) > 1 || ident.IsPattern(source.Event)
}

// hasLargeSteps reports whether the sources follow one another in time, and their unions could fill half the cache.
// Those of many weeks or months would then take the room of the far smaller results that a question makes from them.
func (r *planRun) hasLargeSteps() bool {
	sources := r.plan.Sources
	areSteps := len(sources) > 2 && sources[1].End <= sources[len(sources)-1].Start
	return areSteps && int64(len(sources))*int64(len(r.plan.Pages))*bitpage.PlainBytes > r.query.reader.cache.room()/2
}

func (r *planRun) specOf(visit *queuedVisit) resultSpec {
	source := r.plan.Sources[visit.source : visit.source+1]
	if r.isByEvent(source[0]) {
		return specOfUsers(byEventName, visit.page, source)
	}
	return specOfUsers(unionName, visit.page, source)
}

// takeCached gives a visit its users from a cached result, and reports whether there was one.
func (r *planRun) takeCached(visit *queuedVisit) bool {
	q, spec := r.query, r.specOf(visit)
	if spec.name == byEventName {
		return useResult(q.reader.cache, &spec, q.now, func(result *eventsResult) { visit.events = result.set })
	}
	return useResult(q.reader.cache, &spec, q.now, func(result *unionResult) {
		visit.users = result.users.handOut(make(bitpage.Parts, 0, 3)) // with room for the query's pending marks
	})
}

func (r *planRun) beginCached(visit *queuedVisit) *cacheEntry {
	spec := r.specOf(visit)
	if spec.name == byEventName {
		return r.query.beginResult(spec, &eventsResult{pattern: &spec.sources[0], set: &eventSet{}})
	}
	return r.query.beginResult(spec, &unionResult{source: &spec.sources[0]})
}

// appendRefs appends the stored pages that a visit needs.
func (r *planRun) appendRefs(refs []store.Ref, source store.Source, page bitpage.Page) []store.Ref {
	found := &r.query.found
	isOwner := r.plan.VisitEvents != nil && !slices.Contains(r.query.events, source.Event)
	switch {
	case r.isByEvent(source):
		return found.AppendSheetRefs(refs, source, page)
	case isOwner: // its pattern brings what is in sheets
		buckets := found.Registry[source.Event][page].Among(source.Buckets)
		return store.AppendRefs(refs, store.Ref{Event: source.Event, Page: page}, buckets)
	default:
		return found.AppendRefs(refs, source, page)
	}
}

// drain makes all the queued visits.
func (r *planRun) drain(ctx context.Context) error {
	if len(r.query.begun) > 0 {
		r.turn.pause()
	}
	if err := r.query.checkRegistry(ctx); err != nil {
		return err
	}
	if err := r.deliver(nil); err != nil {
		return err
	}
	queue := pageQueue{query: r.query, only: r.plan.Only, skipCache: r.plan.SkipCache, refs: r.refs}
	queue.hints = make([]fetchHint, len(r.refs))
	for len(queue.refs) > 0 {
		r.turn.pause()
		if err := queue.next(ctx, r.deliver); err != nil {
			return err
		}
		r.replaceLackingSummaries(&queue)
	}
	r.refs = r.refs[:0]
	return nil
}

// deliver hands the next stored pages to their visits, and makes the visits that then have all their users.
func (r *planRun) deliver(pages []queuedPage) error {
	for len(r.visits) > 0 {
		r.turn.work()
		visit := &r.visits[0]
		source := r.plan.Sources[visit.source]
		own := min(visit.unread, len(pages))
		r.sheets = r.sheets[:0]
		for _, page := range pages[:own] {
			visit.users = append(visit.users, page.users...)
			r.sheets = append(r.sheets, page.sheet)
			if page.isPartial { // which newVisit cannot always foresee
				r.query.reader.cache.abandon(visit.entry)
			}
		}
		if own > 0 {
			r.addSheets(visit, r.sheets)
		}
		pages = pages[own:]
		visit.unread -= own

		if visit.unread > 0 {
			if len(visit.users) > 1 { // so that only one round trip's pages are held
				visit.users = bitpage.Parts{bitpage.Union(visit.users)}
			}
			return nil
		}

		var err error
		if r.isByEvent(source) {
			err = r.visitEvents(visit)
		} else {
			err = r.visitUsers(visit)
		}
		if err != nil {
			return err
		}
		*visit = queuedVisit{}
		r.visits = r.visits[1:]
	}
	return nil
}

func (r *planRun) visitUsers(visit *queuedVisit) error {
	if visit.entry != nil {
		result := visit.entry.content.(*unionResult)
		read := bitpage.Union(visit.users)
		r.query.fillResult(visit.entry, func() { visit.users = result.fill(read) })
	}
	users, err := r.query.mask(visit.page, visit.users)
	if err != nil {
		return err
	}
	return r.plan.Visit(visit.page, visit.source, users)
}

func (r *planRun) visitEvents(visit *queuedVisit) error {
	if visit.entry != nil {
		result := visit.entry.content.(*eventsResult)
		r.query.fillResult(visit.entry, func() { result.fill(visit.events) })
	}
	visitSet := func() error {
		events, log, err := r.query.visibleEvents(visit.page, visit.events)
		if err != nil {
			return err
		}
		return r.plan.VisitEvents(visit.page, visit.source, events, log)
	}
	if !r.isWorthCaching(r.plan.Sources[visit.source]) { // so the set is the visit's own
		return visitSet()
	}
	cache := r.query.reader.cache
	return cache.locked(func() error {
		bytes := visit.events.bytes
		err := visitSet()
		if visit.events.bytes != bytes { // by the counts that the set keeps
			if e := cache.peekResult(r.specOf(visit)); e != nil {
				cache.reweigh(e)
			}
		}
		return err
	})
}

// abandon gives up the results of the visits that an error has left in the queue.
func (r *planRun) abandon() {
	for _, visit := range r.visits {
		r.query.reader.cache.abandon(visit.entry)
	}
}
