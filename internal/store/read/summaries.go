package read

import (
	"slices"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// A visit that needs all the closed days of a month asks for their summary in their place, and for the days after all if
// Redis has none that matches them. A summary is cached as a page is, and takes the journal's changes of all its days.

// wholeMonth is a source's closed days in a month, where it leaves out none on which its event has users.
type wholeMonth struct {
	// days spans them, and has the date of the first.
	days  calendar.Bucket
	count int
	// isSummarized is set once a summary has taken the place of the days.
	isSummarized bool
}

// wholeMonthsOf returns those of a source, oldest first. They are valid until the next call.
func (r *planRun) wholeMonthsOf(source store.Source) []wholeMonth {
	if r.closedMonths == nil {
		r.closedMonths = r.query.found.Policy.Calendar.ClosedMonths(r.query.now)
	}
	isFiner := func(bucket calendar.Bucket) bool { return bucket.Tier != calendar.Day }
	registered := r.query.found.Days(source.Event)
	r.wholeMonths = r.wholeMonths[:0]
	for _, month := range r.closedMonths {
		buckets := store.DayRange(month).Among(source.Buckets)
		if len(buckets) <= store.SummarySaving || slices.ContainsFunc(buckets, isFiner) {
			continue
		}
		first, last := buckets[0], buckets[len(buckets)-1]
		hasGaps := len(buckets) != calendar.Days{First: first.Date, Last: last.Date}.Len()
		// The registry only spares a vain attempt. Redis checks the summary against these very days, and it matches
		// only if those that are left out have no keys.
		leavesOutUsers := first.Date > max(month.First, registered.First) || last.Date < min(month.Last, registered.Last)
		if !hasGaps && !leavesOutUsers {
			first.End = last.End
			r.wholeMonths = append(r.wholeMonths, wholeMonth{days: first, count: len(buckets)})
		}
	}
	return r.wholeMonths
}

// withSummaries puts summaries in the place of days among the refs of one visit. It works in place.
func (r *planRun) withSummaries(refs []store.Ref, source store.Source) []store.Ref {
	isOwnDay := func(ref store.Ref) bool { return !ref.Sheet && ref.Bucket.Tier == calendar.Day }
	if len(refs) <= store.SummarySaving || !slices.ContainsFunc(refs, isOwnDay) {
		return refs
	}
	months := r.wholeMonthsOf(source)
	isPattern := ident.IsPattern(source.Event)
	kept := refs[:0]
	for len(refs) > 0 {
		month, run := firstRun(refs, months)
		refs = refs[len(run):]
		switch {
		case month == nil:
		case run[0].Sheet:
			// A summary has its event's users in sheets too. A pattern needs those of the other events.
			if month.isSummarized && !isPattern {
				continue
			}
		case len(run) > store.SummarySaving:
			summary := store.Ref{Event: run[0].Event, Page: run[0].Page, Bucket: month.days, SummaryDays: uint8(month.count)}
			if cache := r.query.reader.cache; cache.hasPages(summary) || !cache.hasPages(run...) {
				month.isSummarized = true
				kept = append(kept, summary)
				continue
			}
		}
		kept = append(kept, run...)
	}
	return kept
}

// firstRun returns the month of the first ref, and the refs that go on with the same keys in that month.
// Outside the months it returns nil and one ref.
func firstRun(refs []store.Ref, months []wholeMonth) (*wholeMonth, []store.Ref) {
	first := refs[0]
	at := slices.IndexFunc(months, func(month wholeMonth) bool { return month.days.Holds(first.Bucket.Start) })
	if at < 0 {
		return nil, refs[:1]
	}
	goesOn := func(ref store.Ref) bool {
		return ref.Event == first.Event && ref.Sheet == first.Sheet && months[at].days.Holds(ref.Bucket.Start)
	}
	count := 1
	for count < len(refs) && goesOn(refs[count]) {
		count++
	}
	return &months[at], refs[:count]
}

// replaceLackingSummaries queues the days of each summary that Redis has turned out to lack.
func (r *planRun) replaceLackingSummaries(queue *pageQueue) {
	if !queue.lacksSummaries {
		return
	}
	queue.lacksSummaries = false
	refs, hints := queue.refs, queue.hints
	queue.refs, queue.hints = nil, nil
	for i := range r.visits {
		visit := &r.visits[i]
		before := len(queue.refs)
		for n, ref := range refs[:visit.unread] {
			if !hints[n].lacksSummary {
				queue.refs = append(queue.refs, ref)
				queue.hints = append(queue.hints, hints[n])
				continue
			}
			queue.refs = r.appendDaysOf(queue.refs, ref, r.plan.Sources[visit.source])
			queue.hints = append(queue.hints, make([]fetchHint, len(queue.refs)-len(queue.hints))...)
		}
		refs, hints = refs[visit.unread:], hints[visit.unread:]
		visit.unread = len(queue.refs) - before
	}
}

// appendDaysOf appends the stored pages whose place a summary had taken.
func (r *planRun) appendDaysOf(refs []store.Ref, summary store.Ref, source store.Source) []store.Ref {
	source.Buckets = store.DayRange(summary.Summary().Days).Among(source.Buckets)
	if ident.IsPattern(source.Event) {
		return store.AppendRefs(refs, store.Ref{Event: summary.Event, Page: summary.Page}, source.Buckets)
	}
	return r.appendRefs(refs, source, summary.Page)
}

// hasPages reports whether the cache has all the pages, and they are current.
func (c *cache) hasPages(refs ...store.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ref := range refs {
		if e, found := c.pages.Peek(keyOf(ref)); !found || !c.isCurrent(e) {
			return false
		}
	}
	return true
}

// summaryDays is the days of the summaries in a cache, each once, by which a change finds those that it concerns.
type summaryDays struct {
	// refs have neither an event nor a page.
	refs []store.Ref
	// end is when the latest of the days ends, so that today's changes need not look further.
	end int64
}

func (s *summaryDays) add(key pageKey) {
	days := store.Ref{Bucket: calendar.Bucket{Span: key.span, Tier: key.tier, Date: key.date}, SummaryDays: key.summaryDays}
	if days.IsSummary() && !slices.Contains(s.refs, days) {
		s.refs = append(s.refs, days)
		s.end = max(s.end, days.Bucket.End)
	}
}

// applyToSummaries needs the lock to be held.
func (c *cache) applyToSummaries(change datedChange) {
	if change.Minute >= c.summaryDays.end || !change.Tiers.Has(calendar.Day) {
		return
	}
	for _, ref := range c.summaryDays.refs {
		if !ref.Bucket.Holds(change.Minute) {
			continue
		}
		ref.Event, ref.Page = change.Event, change.Page
		if e, found := c.pages.Peek(keyOf(ref)); found {
			c.applyTo(e, change)
		}
	}
}
