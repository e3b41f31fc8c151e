package arrival

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	oneMinute = 60
	// lookAhead is how far past the present a search goes, for the marks of processes whose clocks are fast.
	// Later ones are found when their time comes.
	lookAhead = 5 * oneMinute
)

// search is one look for new arrivals, oldest first. Minutes and the gap are in seconds.
type search struct {
	marks
	gap    int64
	record *record
	// earlier is what the last search has ruled out. It is not changed.
	earlier ruledOut
	// room is how many more users may be found.
	room int
	// notBefore is the first minute that may have arrivals.
	notBefore int64

	// position and missedUntil start as the group's, and end as they are to be once the batches have been announced.
	position, missedUntil int64
	batches               []foundBatch
	// isCutShort is set if there were more users than room.
	isCutShort bool
	// lanes is those of the users who were found.
	lanes      bitpage.LaneSet
	ruledOut   ruledOut
	dictionary store.LatestVersions
}

// foundBatch is a batch that is still to be announced. ids has those of its users who go into the stream.
type foundBatch struct {
	batch
	ids []string
}

// ruledOut has, by minute and page, the marks that are known to be no new arrivals.
type ruledOut map[int64]map[bitpage.Page]ruledOutPage

type ruledOutPage struct {
	users *roaring.Bitmap
	// parts is set if those are all the page's users. The cache gives the same bitmaps for as long as it has no others.
	parts bitpage.Parts
}

// run searches up to a little after now, and moves the position no further than present.
func (s *search) run(ctx context.Context, present int64) error {
	if s.position == 0 {
		s.position = present
	}
	end := max(calendar.MinuteOf(s.now), s.position) + lookAhead + oneMinute
	// Minutes outlive their retention for a while. Half of that is used, so that a gap which just fits can be read.
	oldest := s.calendar.OldestWhole(calendar.Minute, s.now.Add(-calendar.Grace/2)).Start
	if s.position < oldest {
		if err := s.searchMissed(ctx, end); err != nil || s.isCutShort {
			return err
		}
	}

	oldest = max(oldest, s.missedUntil)
	s.ruledOut = ruledOut{}
	for minute := max(s.position-seconds(lateness), oldest, s.notBefore); minute < end && !s.isCutShort; minute += oneMinute {
		s.position = max(s.position, min(minute, present))
		if err := s.searchMinute(ctx, minute, max(minute-s.gap, oldest)); err != nil {
			return err
		}
	}
	return nil
}

// searchMinute finds those of a minute's users who have no mark since the start of its gap, and have not been announced.
func (s *search) searchMinute(ctx context.Context, minute, gapStart int64) error {
	marked, err := s.in(ctx, calendar.Span{Start: minute, End: minute + oneMinute})
	if err != nil {
		return err
	}
	verdicts := map[bitpage.Page]ruledOutPage{}
	s.ruledOut[minute] = verdicts
	candidates := bitpage.Pages{}
	for page, parts := range marked {
		known := s.earlier[minute][page]
		if slices.Equal(parts, known.parts) {
			verdicts[page] = known
			continue
		}
		all := bitpage.Union(parts)
		verdicts[page] = ruledOutPage{users: all, parts: parts}
		candidates[page] = all
		subtract(candidates, page, known.users)
	}
	if len(candidates) == 0 {
		return nil
	}

	at := slot{minute: minute}
	excluded := s.record.excluding(minute, s.gap)
	subtractAnnounced(candidates, excluded)
	if err := s.subtractMarks(ctx, candidates, calendar.Span{Start: gapStart, End: minute}); err != nil {
		return err
	}
	// Those who are left are ruled out only once the record has them, since announcing them may fail.
	for page, users := range candidates {
		verdicts[page] = ruledOutPage{users: roaring.AndNot(verdicts[page].users, users)}
	}
	return s.take(ctx, at, candidates, excluded)
}

// take puts as many users into batches as there is room for. Only here are names read.
func (s *search) take(ctx context.Context, at slot, users bitpage.Pages, excluded []*announced) error {
	var count int
	for page, offsets := range users {
		count += int(offsets.GetCardinality())
		s.lanes |= page.Lane.Set()
	}
	s.isCutShort = count > s.room
	excluded = slices.DeleteFunc(slices.Clone(excluded), func(set *announced) bool { return len(set.moved) == 0 })

	var current *foundBatch
	return s.reading.EachUser(ctx, users, s.room, func(bit bitpage.Bit, id string) {
		if current == nil || len(current.users) == batchUsers {
			s.batches = append(s.batches, foundBatch{batch: batch{slot: at}})
			current = &s.batches[len(s.batches)-1]
		}
		s.room--
		user := announcedUser{bit: bit}
		hasMoved := false
		if bit.Page.Lane.HoldsNames() {
			user.digest = digestOf(id)
			hasMoved = slices.ContainsFunc(excluded, func(set *announced) bool { return set.moved[user.digest] })
		}
		current.users = append(current.users, user)
		// A user who was announced under another ordinal is only recorded under the new one.
		if !hasMoved {
			current.ids = append(current.ids, id)
		}
	})
}

// marks reads the stored marks of a group's event, through the process's cache.
type marks struct {
	reading  *query.Reading
	calendar calendar.Calendar
	event    string
	now      time.Time
}

// sourceOf reads a day by its hours for as long as they are kept. The day
// has the marks for its date too, which say nothing of when anybody arrived.
func (m *marks) sourceOf(span calendar.Span) []store.Source {
	cover := m.calendar.Cover(span, m.now)
	for i, bucket := range slices.Backward(cover.Buckets) {
		if bucket.Tier != calendar.Day {
			continue
		}
		if hours := m.calendar.Run(calendar.Hour, bucket.Span); m.calendar.Kept(hours[0], m.now) {
			cover.Buckets = slices.Concat(cover.Buckets[:i], hours, cover.Buckets[i+1:])
		}
	}
	return []store.Source{{Event: m.event, Cover: cover}}
}

// in returns the users of a span, in the pages that have any. The bitmaps must not be changed.
func (m *marks) in(ctx context.Context, span calendar.Span) (map[bitpage.Page]bitpage.Parts, error) {
	users := map[bitpage.Page]bitpage.Parts{}
	err := m.reading.Walk(ctx, m.sourceOf(span), func(page bitpage.Page, _ int, parts bitpage.Parts) error {
		if len(parts) > 0 {
			users[page] = slices.Clone(parts)
		}
		return nil
	})
	return users, err
}

// subtractMarks takes those who have a mark in a span out of some users. It reads only their pages.
func (m *marks) subtractMarks(ctx context.Context, users bitpage.Pages, span calendar.Span) error {
	if len(users) == 0 || span.Start >= span.End {
		return nil
	}
	source := m.sourceOf(span)
	pages := slices.DeleteFunc(m.reading.Pages(source), func(page bitpage.Page) bool { return users[page] == nil })
	return m.reading.WalkPages(ctx, source, pages, func(page bitpage.Page, _ int, parts bitpage.Parts) error {
		subtract(users, page, parts...)
		return nil
	})
}

func subtractAnnounced(users bitpage.Pages, sets []*announced) {
	for page := range users {
		for _, set := range sets {
			subtract(users, page, set.users[page])
		}
	}
}

// subtract takes others, who may be nil, out of one page of some users, and drops the page if nobody is left.
// It changes no bitmap.
func subtract(users bitpage.Pages, page bitpage.Page, others ...*roaring.Bitmap) {
	left := users[page]
	for _, some := range others {
		if left != nil && some != nil {
			left = roaring.AndNot(left, some)
		}
	}
	if left == nil || left.IsEmpty() {
		delete(users, page)
	} else {
		users[page] = left
	}
}
