package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store/read"
)

// Sequence is the sources of a query that goes through steps in order. Nearly all new marks
// fall in the open ones at its end, so what the closed ones come to is worth caching.
type Sequence struct {
	// name tells the query from others over the same event and time.
	name    string
	sources []source
	// closed is the number of sources before the open ones.
	closed int
}

// SequenceOf returns the sequence of some sources, of which the last few are open.
// The parameters must include everything else that the query's result depends on.
func SequenceOf(sources []source, open int, parameters ...any) Sequence {
	return Sequence{name: fmt.Sprintln(parameters...), sources: sources, closed: len(sources) - open}
}

// closedSpans returns, for each event, a source without buckets that spans all the closed steps.
// It returns none if their result is not worth caching.
func (s Sequence) closedSpans() []source {
	first := s.sources[0]
	slides := len(first.Buckets) > 0 && first.Buckets[0].Tier == calendar.Minute // it is another sequence a minute later
	if s.closed == 0 || slides {
		return nil
	}
	cover := calendar.Cover{Span: calendar.Span{Start: first.Start, End: s.sources[s.closed-1].End}}
	var spans []source
	for _, step := range s.sources[:s.closed] {
		if !slices.ContainsFunc(spans, func(listed source) bool { return listed.Event == step.Event }) {
			spans = append(spans, source{Event: step.Event, Cover: cover})
		}
	}
	return spans
}

// OpenResults asks the cache for what earlier queries have worked out from each page of some sources.
// The caller must close the results, even after an error.
func OpenResults[T any](ctx context.Context, r *Reading, name string, sources []source, pages []bitpage.Page) (read.Results[T], error) {
	hasPending := func(page bitpage.Page) bool {
		return slices.ContainsFunc(sources, func(s source) bool { return len(r.appendLocal(nil, s, page)) > 0 })
	}
	return read.OpenResults[T](ctx, r.view, name, sources, pages, hasPending)
}

// Accumulator is what a query works out from one page of the closed sources, one source at a time.
type Accumulator interface {
	// add must leave users as they are, since the cache has them too. Roaring's in-place Xor does not.
	add(source int, users *roaring.Bitmap)
	// seal follows the last add, and returns the accumulator's size. It must not change again, since queries share it.
	seal() (bytes int)
}

// Accumulate calls finish for each page, in no order, with an accumulator of its closed sources and with its
// users in the open ones. Where the cache has the accumulator, the closed sources are not read.
func Accumulate[A Accumulator](ctx context.Context, r *Reading, s Sequence, pages []bitpage.Page, begin func() A,
	finish func(page bitpage.Page, past A, open []*roaring.Bitmap)) error {
	results, err := OpenResults[A](ctx, r, s.name, s.closedSpans(), pages)
	defer results.Close()
	if err != nil {
		return err
	}
	var cached, others []bitpage.Page
	for _, page := range pages {
		if _, found := results.Get(page); found {
			cached = append(cached, page)
		} else {
			others = append(others, page)
		}
	}
	err = r.walkWhole(ctx, s.sources[s.closed:], cached, func(page bitpage.Page, open []*roaring.Bitmap) error {
		past, _ := results.Get(page)
		finish(page, past, open)
		return nil
	})
	if err != nil {
		return err
	}

	var past A
	var closedBytes int
	var open []*roaring.Bitmap
	return r.walk(ctx, s.sources, others, func(page bitpage.Page, source int, found bitpage.Parts) error {
		if source == 0 {
			past = begin()
			closedBytes = 0
			open = nil
		}
		users := bitpage.Union(found)
		if source < s.closed {
			past.add(source, users)
			closedBytes += HeapBytes(users)
			return nil
		}
		open = append(open, users)
		if source < len(s.sources)-1 {
			return nil
		}
		if bytes := past.seal(); bytes < closedBytes { // or else the pages themselves take less room
			results.Put(page, past, bytes)
		}
		finish(page, past, open)
		return nil
	})
}
