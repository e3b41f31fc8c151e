package arrival

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// searchMissed is for a position whose minute has expired. It finds the users of the hours and days from there to the
// oldest kept minute, once each, and moves the position to that minute. Those who also have a mark in the kept
// minutes, which go up to end, are left to the search of those, which knows a better time for them.
func (s *search) searchMissed(ctx context.Context, end int64) error {
	until := s.calendar.OldestWhole(calendar.Minute, s.now).Start
	from := max(s.position, s.calendar.Oldest(calendar.Day, s.now).Start)
	// foundHere is the users of this search's earlier buckets, whom the record does not have yet.
	var foundHere []*announced
	for from < until {
		bucket, _ := s.finestKept(from)
		s.position = from
		marked, err := s.in(ctx, bucket.Span)
		if err != nil {
			return err
		}
		users := bitpage.Pages{}
		for page, parts := range marked {
			users[page] = bitpage.Union(parts)
			subtract(users, page)
		}

		at := slot{minute: from, missedUntil: until}
		excluded := s.record.excludingMissed(bucket.Span, s.gap)
		subtractAnnounced(users, excluded)
		subtractAnnounced(users, foundHere)
		if err := s.subtractMarks(ctx, users, calendar.Span{Start: until, End: end}); err != nil {
			return err
		}
		if err := s.take(ctx, at, users, excluded); err != nil || s.isCutShort {
			return err
		}
		foundHere = append(foundHere, &announced{users: users})
		from = bucket.End
	}
	s.position = until
	s.missedUntil = until
	return nil
}

// finestKept returns the shortest bucket that holds a minute and is still kept, or else its day.
func (m *marks) finestKept(minute int64) (_ calendar.Bucket, isKept bool) {
	buckets := m.calendar.Buckets(minute)
	for _, bucket := range buckets {
		if m.calendar.Kept(bucket, m.now) {
			return bucket, true
		}
	}
	return buckets[calendar.Day], false
}
