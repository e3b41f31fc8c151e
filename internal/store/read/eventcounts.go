package read

import (
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// This file keeps, beside a page's users by event, how many of each event's pass some masks.
// Counting those anew takes several times as long as the rest of a warm answer.

// mostMaskedCounts is for how many masks an eventSet keeps counts.
const mostMaskedCounts = 4

// maskedCounts is the counts of an eventSet under one mask, as of a position in its log.
type maskedCounts struct {
	mask     uint64
	position LogPosition
	counts   map[string]int
}

// CountEach returns what count gives for each of the visit's events, and leaves out those for which that is 0.
// The mask stands for the function, as in [Conditions], so a later visit calls it only for the events that have changed.
// The map is valid during the visit, and must not be changed.
func (l EventLog) CountEach(events UsersByEvent, mask uint64, count func(bitpage.Offsets) int) map[string]int {
	const entryBytes = 48
	kept := &maskedCounts{}
	if l.set != nil {
		kept = l.set.countsUnder(mask)
	}
	before := len(kept.counts)
	changed, isKnown := l.Since(kept.position)
	recount := func(event string, users bitpage.Offsets) {
		if passing := count(users); passing > 0 { // an event never loses users, so no count has to go
			kept.counts[event] = passing
		}
	}
	if isKnown {
		for _, event := range slices.Compact(slices.Sorted(slices.Values(changed))) {
			recount(event, events[event])
		}
	} else {
		kept.counts = make(map[string]int, len(events))
		for event, users := range events {
			recount(event, users)
		}
	}
	kept.position = l.Position()
	if l.set != nil {
		l.set.bytes += entryBytes * int64(len(kept.counts)-before)
	}
	return kept.counts
}

// countsUnder returns the counts of a mask. A new mask may take over those that were used longest ago, without their position.
func (s *eventSet) countsUnder(mask uint64) *maskedCounts {
	i := slices.IndexFunc(s.counts, func(kept *maskedCounts) bool { return kept.mask == mask })
	if i < 0 {
		if len(s.counts) < mostMaskedCounts {
			s.counts = append(s.counts, &maskedCounts{})
		}
		i = len(s.counts) - 1
		s.counts[i].mask = mask
		s.counts[i].position = LogPosition{}
	}
	kept := s.counts[i]
	s.counts = slices.Insert(slices.Delete(s.counts, i, i+1), 0, kept)
	return kept
}
