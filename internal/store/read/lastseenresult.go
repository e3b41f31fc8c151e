package read

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

const lastSeenName = "last seen"

// lastSeenResult has the newest bucket of each user of one page. The journal keeps it current.
//
// It begins empty. Each search for users of whom it cannot tell earns it credit, which the next query spends on reading
// more of the history into it, from the newest bucket back. So a process reads about as much as it has already spent on
// searching: one that asks once reads nothing, and one that keeps asking soon stops searching.
type lastSeenResult struct {
	entry *cacheEntry
	// source has the event, and the end of the time that matters.
	source       *store.Source
	keepRevision int64

	table recencyTable
	// from is the instant from which on the table has every bucket, apart from those in unread.
	from int64
	// unread is the buckets of changes that did not list their users.
	unread []calendar.Bucket
	// readAt is the latest minute in which buckets were read.
	readAt int64
	// credit is in the unit of a search's cost.
	credit int
	// isFollowing is set once anything is read. Changes are of no use before that.
	isFollowing bool
}

func (l *lastSeenResult) apply(change datedChange) (grown int64, ok bool) {
	const mostUnread = 96 // past which an import is at work
	if !l.isFollowing || !ident.Selects(l.source.Event, change.Event) {
		return 0, true
	}
	for _, bucket := range change.buckets { // the finest first
		switch {
		case !change.Tiers.Has(bucket.Tier) || bucket.End > l.source.End:
		case change.Users != "":
			return l.add(change.Users, bucket)
		case !slices.Contains(l.unread, bucket):
			l.unread = append(l.unread, bucket)
		}
	}
	return 0, len(l.unread) <= mostUnread
}

func (l *lastSeenResult) add(users bitpage.Offsets, bucket calendar.Bucket) (grown int64, ok bool) {
	offsets := make([]uint32, 0, 64)
	for i := range users.Len() {
		offsets = append(offsets, users.At(i))
	}
	before := l.bytes()
	l.table.raise(offsets, RecencyOf(bucket.Start, bucket.Tier))
	return l.bytes() - before, !l.table.hasOverflowed
}

func (*lastSeenResult) settle() bool   { return false }
func (*lastSeenResult) forgetChanges() {} // a query may still be updating it
func (l *lastSeenResult) bytes() int64 { return l.table.bytes() }

// giveUp empties a result that has grown too large. It stays in the cache, so that the page is not read again.
func (l *lastSeenResult) giveUp() {
	l.table = recencyTable{}
	l.from = math.MaxInt64
	l.unread = nil
	l.credit = math.MinInt
	l.isFollowing = false
}

// lastSeenUpdate is one query's turn at reading buckets into a result.
type lastSeenUpdate struct {
	result *lastSeenResult
	// These begin as the result's, which gets them back at the end.
	from   int64
	credit int
	unread []calendar.Bucket
}

// beginUpdate takes the result out of service until [lastSeenRun.update] has filled it again.
func (l *lastSeenResult) beginUpdate() *lastSeenUpdate {
	update := &lastSeenUpdate{result: l, from: l.from, credit: l.credit, unread: l.unread}
	l.unread = nil
	l.isFollowing = true
	l.entry.isLoading = true
	l.entry.isConfirmed = false
	return update
}

// update reads buckets into a page's result, and reports whether it has then answered from that.
func (r *lastSeenRun) update(ctx context.Context, page bitpage.Page, u *lastSeenUpdate) (isAnswered bool, err error) {
	q, result := r.query, u.result
	masked := q.lanes[page.Lane].masked
	q.begun = append(q.begun, result.entry)
	findings, err := r.readFor(ctx, page, u)
	if err != nil || q.lanes[page.Lane].masked != masked { // users who were hidden from this query would stay missing
		q.reader.followers[page.Lane].fill(result.entry, nil, func() {
			result.unread = append(result.unread, u.unread...)
			result.credit = min(u.credit, 0)
		})
		if redisrun.CauseOf(err) == redisrun.BadKey { // the search may not need that key
			q.reader.cache.distrust(result.entry)
			return false, nil
		}
		return false, err
	}

	room := r.roomFor(page)
	q.fillResult(result.entry, func() {
		result.from = u.from
		result.credit = u.credit
		result.readAt = max(result.readAt, calendar.MinuteOf(r.now))
		for _, f := range findings {
			result.table.raise(f.users.ToArray(), f.recency())
		}
		isAnswered = !result.table.hasOverflowed
		r.answerFrom(result, page)
		if !isAnswered || result.bytes() > room {
			result.giveUp()
		}
	})
	return isAnswered, nil
}

// readFor returns the users of the update's unread buckets, and of as many older buckets as its credit pays for.
func (r *lastSeenRun) readFor(ctx context.Context, page bitpage.Page, u *lastSeenUpdate) ([]finding, error) {
	const bucketsAtOnce = 16
	if err := r.query.checkRegistry(ctx); err != nil {
		return nil, err
	}
	s := r.newSearch()
	s.isForEverybody = true
	s.until = math.MaxInt64 // the journal will not tell again of what a fast clock has written
	// The coarsest come first, so that a mark which lands meanwhile is not found in its day alone.
	slices.SortFunc(u.unread, func(a, b calendar.Bucket) int { return cmp.Compare(b.Tier, a.Tier) })
	for _, cover := range coversOf(u.unread) {
		if !r.query.found.Policy.Calendar.Kept(cover.Buckets[0], r.now) {
			continue
		}
		findings, err := s.look(ctx, everybodyIn(page), []calendar.Cover{cover})
		if err != nil {
			return nil, err
		}
		s.findings = append(s.findings, findings...)
	}

	clear(s.cost)
	missing := everybodyIn(page)
	for older := r.bucketsBefore(u.from); s.cost[page] < u.credit; {
		next := max(0, len(older)-bucketsAtOnce)
		if err := s.run(ctx, missing, older[next:]); err != nil {
			return nil, err
		}
		if next == 0 {
			u.from = min(u.from, r.source.Start)
			break
		}
		u.from = older[next].Start
		older = older[:next]
	}
	u.credit -= s.cost[page]
	return s.findings, nil
}

// everybodyIn returns all the offsets of a page, in the containers that users are quickest to take out of.
func everybodyIn(page bitpage.Page) bitpage.Pages {
	return bitpage.Pages{page: roaring.FromDense(slices.Repeat([]uint64{math.MaxUint64}, bitpage.Bits/64), false)}
}

// bucketsBefore returns, in ascending order, the buckets that start before an instant and that the window's result needs.
// If later windows share the result, those go on to the event's last day.
func (r *lastSeenRun) bucketsBefore(instant int64) []calendar.Bucket {
	before := func(buckets []calendar.Bucket, instant int64) []calendar.Bucket {
		return slices.DeleteFunc(slices.Clone(buckets), func(b calendar.Bucket) bool { return b.Start >= instant })
	}
	cal := &r.query.found.Policy.Calendar
	days := r.query.Days(r.source.Event)
	buckets := r.source.Buckets
	if r.kept[0].End != r.source.End {
		today := cal.Buckets(r.now.Unix())[calendar.Day].Start
		fromToday := cal.Run(calendar.Day, calendar.Span{Start: today, End: cal.EndOf(days.Last)})
		buckets = append(before(buckets, today), fromToday...)
	}
	return before(days.Among(buckets), instant)
}

// roomFor returns how many bytes a page's result may take. Those of one event get half the cache. If they
// took more they could push each other out, and every query would then read the history again.
func (r *lastSeenRun) roomFor(page bitpage.Page) int64 {
	room := r.query.reader.cache.room() / 2
	pages := r.query.Pages(r.source.Event, r.source.Buckets)
	slices.SortFunc(pages, bitpage.Page.Compare)
	for _, other := range slices.Compact(pages) {
		if other != page {
			r.use(other, func(result *lastSeenResult) { room -= result.bytes() })
		}
	}
	return room
}
