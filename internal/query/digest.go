package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// sequence is the sources of a query that goes through steps in order. Nearly all
// new marks fall in the open ones at its end, so what the closed ones come to is worth remembering.
type sequence struct {
	// what tells the query from others over the same event and time.
	what    string
	sources []source
	closed  int
}

func sequenceOf(sources []source, open int, what ...any) sequence {
	return sequence{fmt.Sprintln(what...), sources, len(sources) - open}
}

// digest is what a query works out from one page of the closed sources.
type digest interface {
	// add must leave users as they are, since the cache has them too. Roaring's in-place Xor does not.
	add(source int, users *roaring.Bitmap)
	// seal follows the last add. Later queries may share the digest, so it must not change again.
	seal() (bytes int)
}

// walkDigests calls finish for each page, in no order, with its digest and its users in the
// open sources. Where the cache has the digest, the closed sources are not read.
func walkDigests[D digest](ctx context.Context, r *reading, s sequence, pages []bitpage.Page, begin func() D,
	finish func(page bitpage.Page, past D, open []*roaring.Bitmap)) error {
	known, err := r.recall(ctx, s, pages)
	defer known.close()
	if err != nil {
		return err
	}
	recalled := slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool { return known[page].value == nil })
	others := slices.DeleteFunc(slices.Clone(pages), func(page bitpage.Page) bool { return known[page].value != nil })
	err = r.walkWhole(ctx, s.sources[s.closed:], recalled, func(page bitpage.Page, open []*roaring.Bitmap) error {
		finish(page, known[page].value.(D), open)
		return nil
	})
	if err != nil {
		return err
	}
	var past D
	var closedBytes int64
	var open []*roaring.Bitmap
	return r.walk(ctx, s.sources, others, func(page bitpage.Page, source int, found bitpage.Parts) error {
		if source == 0 {
			past, closedBytes, open = begin(), 0, nil
		}
		if users := bitpage.Union(found); source < s.closed {
			past.add(source, users)
			closedBytes += ident.BitmapHeapBytes(users)
		} else if open = append(open, users); source == len(s.sources)-1 {
			known[page].offer(past, past.seal(), closedBytes)
			finish(page, past, open)
		}
		return nil
	})
}

// memo is what the cache has for one page of a sequence, or else the way to put it there. Both may be nil.
type memo struct {
	value any
	keep  func(value any, bytes int)
}

// offer keeps a value unless the pages that it was worked out from take less room.
func (m memo) offer(value any, bytes int, pagesBytes int64) {
	if m.keep != nil && int64(bytes) < pagesBytes {
		m.keep(value, bytes)
	}
}

type memos map[bitpage.Page]memo

// recall asks the cache about each page. The caller must close the result, even after an error.
func (r *reading) recall(ctx context.Context, s sequence, pages []bitpage.Page) (memos, error) {
	// A sequence that starts with a minute is another one a minute later.
	if first := s.sources[0].Buckets; s.closed == 0 || (len(first) > 0 && first[0].Tier == calendar.Minute) {
		return nil, nil
	}
	var closed []source // one for each event
	for _, each := range s.sources[:s.closed] {
		if !slices.ContainsFunc(closed, func(listed source) bool { return listed.Event == each.Event }) {
			closed = append(closed, source{Event: each.Event, Cover: calendar.Cover{Span: calendar.Span{Start: s.sources[0].Start, End: s.sources[s.closed-1].End}}})
		}
	}
	return r.recallSpan(ctx, s.what, closed, pages)
}

// recallSpan is recall for something that is worked out from the spans of some sources.
func (r *reading) recallSpan(ctx context.Context, what string, closed []source, pages []bitpage.Page) (memos, error) {
	if err := r.view.Follow(ctx, pages); err != nil {
		return nil, err
	}
	known := make(memos, len(pages))
	for _, page := range pages {
		if slices.ContainsFunc(closed, func(each source) bool { return len(r.appendLocal(nil, each, page)) > 0 }) {
			continue // the cache knows nothing of pending marks
		}
		value, keep, err := r.view.Recall(ctx, what, closed, page)
		if err != nil {
			return known, err
		}
		known[page] = memo{value, keep}
	}
	return known, nil
}

func (m memos) close() {
	for _, each := range m {
		each.keep(nil, 0)
	}
}

func heapBytes(bitmaps ...*roaring.Bitmap) (bytes int) {
	for _, users := range bitmaps {
		bytes += int(ident.BitmapHeapBytes(users))
	}
	return bytes
}
