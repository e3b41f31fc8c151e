package query

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// OpenResults asks the cache for what earlier queries have worked out from each page of some sources. The name
// must tell the question from all others about the same sources. The caller reads the pages that have no result,
// puts theirs in, and must close the results. A result is found only under the same filter, while the same users pass it.
func OpenResults[T any](
	ctx context.Context, r *Reading, name string, sources []store.Source, pages []bitpage.Page,
) (read.Results[T], error) {
	pendingIn := r.pendingIn(sources)
	return read.OpenResults[T](ctx, r.stored, r.resultName(name), sources, pages, func(page bitpage.Page) read.Conditions {
		conditions := pendingIn(page)
		conditions.Mask = r.Mask(page).fingerprint()
		return conditions
	})
}

// resultName gives each filter results of its own. It has a hash of the filter, whose
// text can take kilobytes, since the cache keeps a name for each step and does not weigh it.
func (r *Reading) resultName(name string) string {
	if r.attempt.filter.IsZero() {
		return name
	}
	return name + " " + strconv.FormatUint(maphash.Comparable(maskSeed, r.attempt.filter), 36)
}

// pendingIn gives the conditions of a result that serves under any mask.
func (r *Reading) pendingIn(sources []store.Source) func(bitpage.Page) read.Conditions {
	return func(page bitpage.Page) read.Conditions {
		hasPending := slices.ContainsFunc(sources, func(source store.Source) bool {
			return len(r.pendingWithin(source, page)) > 0 // the source may list no buckets
		})
		return read.Conditions{HasPending: hasPending}
	}
}

// Sequence is the sources of a question that goes through steps in order. Nearly all new marks
// fall in the open ones at its end, so what the closed ones come to is worth caching.
type Sequence struct {
	// name tells the question from others over the same event and time.
	name    string
	sources []store.Source
	// closed is the number of sources before the open ones.
	closed int
}

// SequenceOf returns the sequence of some sources, of which the last few are open. The parameters
// must name the question, and include everything else that its result depends on.
func SequenceOf(sources []store.Source, open int, parameters ...any) Sequence {
	return Sequence{name: fmt.Sprintln(parameters...), sources: sources, closed: len(sources) - open}
}

// closedSpans returns, for each event, a source without buckets that spans all the closed steps.
// It returns none if their result is not worth caching.
func (s Sequence) closedSpans() []store.Source {
	first := s.sources[0]
	// A sequence that starts with a minute is another one a minute later.
	slides := len(first.Buckets) > 0 && first.Buckets[0].Tier == calendar.Minute
	if s.closed == 0 || slides {
		return nil
	}
	cover := calendar.Cover{Span: calendar.Span{Start: first.Start, End: s.sources[s.closed-1].End}}
	var spans []store.Source
	for _, step := range s.sources[:s.closed] {
		if !slices.ContainsFunc(spans, func(listed store.Source) bool { return listed.Event == step.Event }) {
			spans = append(spans, store.Source{Event: step.Event, Cover: cover})
		}
	}
	return spans
}

// Accumulator is what a question works out from one page of the closed sources, one source at a time.
type Accumulator interface {
	// Add must leave users as they are, since the cache has them too. Roaring's in-place Xor does not.
	Add(source int, users *roaring.Bitmap)
	// Seal follows the last Add, and returns the accumulator's size. It must not change again, since queries share it.
	Seal() (bytes int)
}

// Accumulate calls finish for each of the pages, in no order, with an accumulator of its closed sources and with its
// users in the open ones. Where the cache has the accumulator, the closed sources are not read.
func Accumulate[A Accumulator](
	ctx context.Context, r *Reading, sequence Sequence, pages []bitpage.Page,
	begin func() A, finish func(page bitpage.Page, past A, open []*roaring.Bitmap),
) error {
	results, err := OpenResults[A](ctx, r, sequence.name, sequence.closedSpans(), pages)
	if err != nil {
		return err
	}
	defer results.Close()
	cached, others := results.Split(pages)
	openSources := sequence.sources[sequence.closed:]
	err = r.WalkWhole(ctx, openSources, cached, func(page bitpage.Page, open []*roaring.Bitmap) error {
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
	return r.WalkPages(ctx, sequence.sources, others, func(page bitpage.Page, source int, found bitpage.Parts) error {
		if source == 0 {
			past = begin()
			closedBytes = 0
			open = nil
		}
		users := bitpage.Union(found)
		if source < sequence.closed {
			past.Add(source, users)
			closedBytes += HeapBytes(users)
		} else {
			open = append(open, users)
		}
		// The result is put in before the open sources come. They may have names that are hidden from this query.
		if source == max(sequence.closed-1, 0) {
			bytes := past.Seal()
			// The pages themselves may take less room. Behind a mask they are larger than they seem, and slower to use.
			if bytes < closedBytes || r.Mask(page) != nil {
				results.Put(page, past, bytes)
			}
		}
		if source == len(sequence.sources)-1 {
			finish(page, past, open)
		}
		return nil
	})
}
