package read

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// search finds the newest bucket of an event that holds each of some users, and then
// narrows that down for as long as finer buckets are kept.
type search struct {
	query *Query
	event string
	now   time.Time
	// until is the instant from which on finer buckets are not looked at.
	until int64
	// isForEverybody is set if the search is for all the users of a page. It then adds no pages to the cache.
	isForEverybody bool

	// findings may have a user once for each tier. The one with the greatest recency counts.
	findings []finding
	// cost is what each page has taken so far. Its unit is one look inside Redis for one user.
	cost map[bitpage.Page]int
}

// finding is some users of a page, and the buckets in which they were found. That is one bucket, or the days of a month.
type finding struct {
	page  bitpage.Page
	cover calendar.Cover
	users *roaring.Bitmap
}

func (f finding) recency() Recency { return RecencyOf(f.cover.Start, f.cover.Buckets[0].Tier) }

// run searches some ascending buckets, and takes users out of missing as it finds them.
func (s *search) run(ctx context.Context, missing bitpage.Pages, buckets []calendar.Bucket) error {
	months, recent := s.splitOffMonths(buckets)
	findings, err := s.look(ctx, missing, coversOf(recent))
	if err != nil {
		return err
	}
	inMonths, err := s.look(ctx, missing, months)
	if err != nil {
		return err
	}
	for _, month := range months {
		users := usersOf(inMonths, func(f finding) bool { return f.cover.Span == month.Span })
		inDays, err := s.look(ctx, users, coversOf(month.Buckets))
		if err != nil {
			return err
		}
		findings = append(findings, inDays...)
	}
	for _, tier := range []calendar.Tier{calendar.Day, calendar.Hour} {
		users, finer := s.finerThan(findings, tier)
		inFiner, err := s.look(ctx, users, coversOf(finer))
		if err != nil {
			return err
		}
		findings = append(findings, inFiner...)
	}
	s.findings = append(s.findings, findings...)
	return nil
}

// splitOffMonths returns the older buckets by month, since a month's summary answers for all its days at once.
func (s *search) splitOffMonths(buckets []calendar.Bucket) (months []calendar.Cover, recent []calendar.Bucket) {
	const leastRecent = 10
	for !s.isForEverybody {
		end := slices.IndexFunc(buckets, func(b calendar.Bucket) bool { return b.Date/100 != buckets[0].Date/100 })
		if end < 0 || len(buckets)-end < leastRecent {
			break
		}
		span := calendar.Span{Start: buckets[0].Start, End: buckets[end-1].End}
		months = append(months, calendar.Cover{Span: span, Buckets: buckets[:end]})
		buckets = buckets[end:]
	}
	return months, buckets
}

// coversOf returns a cover for each bucket.
func coversOf(buckets []calendar.Bucket) []calendar.Cover {
	covers := make([]calendar.Cover, len(buckets))
	for i, bucket := range buckets {
		covers[i] = calendar.Cover{Span: bucket.Span, Buckets: buckets[i : i+1]}
	}
	return covers
}

// usersOf returns, in new bitmaps, the users of those findings for which matters reports true.
func usersOf(findings []finding, matters func(finding) bool) bitpage.Pages {
	users := bitpage.Pages{}
	for _, f := range findings {
		switch {
		case !matters(f):
		case users[f.page] == nil:
			users[f.page] = f.users.Clone()
		default:
			users[f.page].Or(f.users)
		}
	}
	return users
}

// finerThan returns the users who were found in a bucket of some tier whose
// finer buckets are still kept, and those finer buckets in ascending order.
func (s *search) finerThan(findings []finding, tier calendar.Tier) (bitpage.Pages, []calendar.Bucket) {
	cal := &s.query.found.Policy.Calendar
	oldest := cal.OldestWhole(tier-1, s.now).Start
	finer := map[calendar.Span][]calendar.Bucket{}
	users := usersOf(findings, func(f finding) bool {
		span := calendar.Span{Start: max(f.cover.Start, oldest), End: min(f.cover.End, s.until)}
		if f.cover.Buckets[0].Tier != tier || span.Start >= span.End {
			return false
		}
		if finer[span] == nil {
			finer[span] = cal.Run(tier-1, span)
		}
		return true
	})
	buckets := slices.Concat(slices.Collect(maps.Values(finer))...)
	slices.SortFunc(buckets, func(a, b calendar.Bucket) int { return cmp.Compare(a.Start, b.Start) })
	return users, buckets
}

// look goes through some ascending covers from the last one back, and takes users out of missing as it finds them.
// It starts with few at a time, since most users who are asked about were seen lately.
func (s *search) look(ctx context.Context, missing bitpage.Pages, covers []calendar.Cover) (findings []finding, err error) {
	const mostAtOnce = 2048
	atOnce := 2
	if s.isForEverybody {
		atOnce = mostAtOnce
	}
	for ; len(covers) > 0 && len(missing) > 0; atOnce = min(4*atOnce, mostAtOnce) {
		sources := make([]store.Source, min(atOnce, len(covers)))
		for i := range sources {
			sources[i] = store.Source{Event: s.event, Cover: covers[len(covers)-1-i]}
		}
		covers = covers[:len(covers)-len(sources)]

		plan := Plan{Sources: sources, Only: missing, SkipCache: s.isForEverybody}
		plan.Pages = slices.SortedFunc(maps.Keys(missing), bitpage.Page.Compare)
		plan.Visit = func(page bitpage.Page, source int, parts bitpage.Parts) error {
			s.cost[page] += s.costOf(sources[source], missing[page], parts)
			for i := range parts {
				parts[i] = roaring.And(parts[i], missing[page])
			}
			if users := bitpage.Union(parts); !users.IsEmpty() {
				findings = append(findings, finding{page: page, cover: sources[source].Cover, users: users})
				missing[page].AndNot(users)
			}
			return redisrun.Diagnose(ctx.Err())
		}
		if err := s.query.Read(ctx, plan); err != nil {
			return nil, err
		}
		maps.DeleteFunc(missing, func(_ bitpage.Page, left *roaring.Bitmap) bool { return left.IsEmpty() })
	}
	return findings, nil
}

// costOf estimates the cost of one visit.
func (s *search) costOf(source store.Source, asked *roaring.Bitmap, parts bitpage.Parts) int {
	// Looking for so many more users, or reading so many bytes, takes as long as finding a page's keys.
	const usersPerLook, bytesPerLook = 8, 16 << 10
	if !s.isForEverybody {
		return len(source.Buckets) * (1 + int(asked.GetCardinality())/usersPerLook)
	}
	bytes := 0
	for _, users := range parts {
		bytes += int(users.GetSizeInBytes())
	}
	return 1 + bytes/bytesPerLook
}
