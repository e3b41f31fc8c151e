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
	// Late marks may have come for the minutes before the position.
	from := max(s.position-seconds(lateness), s.missedUntil, s.notBefore, s.calendar.Oldest(calendar.Day, s.now).Start)
	// foundHere is the users of this search's earlier buckets, whom the record does not have yet.
	var foundHere []*announced
	for from < until {
		bucket, _ := s.finestKept(from)
		s.position = max(s.position, from)
		marked, err := s.in(ctx, bucket.Span)
		if err != nil {
			return err
		}
		users := bitpage.Pages{}
		for page, parts := range marked {
			users[page] = bitpage.Union(parts)
			subtract(users, page)
		}

		missed := calendar.Span{Start: from, End: min(bucket.End, until)}
		excluded, usedMinutes := s.consultRecord(missed)
		at := slot{minute: from, missedUntil: until}
		if s.position < missed.End {
			at.minute = s.position
		}
		// Consumers tell work by its user and minute, so a possible return must not look like the arrival before it.
		for usedMinutes[at.minute] {
			at.minute += oneMinute
		}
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

// consultRecord returns the users who cannot have a new arrival in the missed part of an hour or a day, and the minutes
// for which the record's other users were announced. Nothing says whether those came back, so they count as if they did.
func (s *search) consultRecord(missed calendar.Span) (excluded []*announced, usedMinutes map[int64]bool) {
	usedMinutes = map[int64]bool{}
	for at, users := range s.record.slots {
		covered := calendar.Span{Start: at.minute - s.gap, End: at.minute + s.gap + oneMinute}
		if at.missedUntil != 0 {
			// They had no mark in the minutes that were kept when they were announced.
			covered = calendar.Span{End: at.missedUntil + seconds(s.calendar.Keep[calendar.Minute]-lateness)}
		}
		if covered.Start <= missed.Start && missed.End <= covered.End {
			excluded = append(excluded, users)
		} else {
			usedMinutes[at.minute] = true
		}
	}
	return excluded, usedMinutes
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
