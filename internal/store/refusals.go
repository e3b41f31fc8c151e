package store

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/calendar"
)

// Limit is one of the limits past which marks are refused.
type Limit uint8

// The limits.
const (
	NamesLimit Limit = iota
	EventsLimit
	BufferLimit
	limits
)

func (l Limit) String() string { return [limits]string{"names", "events", "buffer"}[l] }

// MostRefusedSpans is how many spans are kept for each limit.
const MostRefusedSpans = 16

// RefusedSpans has, for each limit, the spans of time in which marks were refused, oldest first.
type RefusedSpans [limits][]calendar.Span

// refusalLog is this process's refusals that the meta may lack.
// The zero value is ready, and safe for concurrent use.
type refusalLog struct {
	mu         sync.Mutex
	unrecorded RefusedSpans // its slices never change
}

// NoteRefusal remembers that marks of a minute were refused. It does no I/O.
func (s *Store) NoteRefusal(limit Limit, minute int64) {
	s.NoteRefusedSpan(limit, calendar.Span{Start: minute, End: minute + 60})
}

// NoteRefusedSpan is NoteRefusal for any span of time.
func (s *Store) NoteRefusedSpan(limit Limit, span calendar.Span) {
	r := &s.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	covers := func(known calendar.Span) bool { return known.Start <= span.Start && span.End <= known.End }
	if !slices.ContainsFunc(r.unrecorded[limit], covers) {
		r.unrecorded[limit] = joinSpans(r.unrecorded[limit], []calendar.Span{span})
	}
}

// RecordRefusals puts this process's refusals into the meta, so that every process's answers warn
// of them. They stay with the process until it reads them there. Without any it does no I/O.
func (s *Store) RecordRefusals(ctx context.Context, found Metadata) {
	for limit := range limits {
		if text, isDue := s.refusalsToRecord(found, limit); isDue {
			_ = s.setMeta(ctx, &found.Meta, refusedFields[limit], text) // or else the next call does
		}
	}
}

// refusalsToRecord returns what the limit's field should be, if it is not that. It forgets the refusals that it has.
func (s *Store) refusalsToRecord(found Metadata, limit Limit) (text string, isDue bool) {
	r := &s.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unrecorded[limit]) == 0 {
		return "", false
	}
	oldest := s.OldestStored(found).Start
	spans := joinSpans(found.Meta.refused(limit), r.unrecorded[limit])
	text = formatSpans(slices.DeleteFunc(spans, func(span calendar.Span) bool { return span.End <= oldest }))
	if text == found.Meta.stored[refusedFields[limit]] {
		r.unrecorded[limit] = nil
		return "", false
	}
	return text, true
}

func (r *refusalLog) any() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.unrecorded[:], func(spans []calendar.Span) bool { return len(spans) > 0 })
}

func (r *refusalLog) joinedWith(meta *Meta) (all RefusedSpans) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for limit := range limits {
		all[limit] = joinSpans(meta.refused(limit), r.unrecorded[limit])
	}
	return all
}

// joinSpans returns the union in a new slice.
// Past a few spans it joins the closest, which only makes more answers warn.
func joinSpans(a, b []calendar.Span) (joined []calendar.Span) {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b calendar.Span) int { return cmp.Compare(a.Start, b.Start) })
	for _, span := range all {
		if last := len(joined) - 1; last >= 0 && span.Start <= joined[last].End {
			joined[last].End = max(joined[last].End, span.End)
		} else {
			joined = append(joined, span)
		}
	}
	gapAfter := func(i int) int64 { return joined[i+1].Start - joined[i].End }
	for len(joined) > MostRefusedSpans {
		closest := 0
		for i := range len(joined) - 1 {
			if gapAfter(i) < gapAfter(closest) {
				closest = i
			}
		}
		joined[closest].End = joined[closest+1].End
		joined = slices.Delete(joined, closest+1, closest+2)
	}
	return joined
}
