package query

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

const newcomersBytes = 2*bitpage.Bits + pageBytes + 2*maxCohorts*maxCohorts

// tabulateNew goes through the steps in order. A new user is in one cohort
// only, so remembering which is enough. What that comes to before the last
// step, which may still be running, is kept for the next time.
func (e *Engine) tabulateNew(ctx context.Context, m moment, t table) (Coverage, error) {
	oldest := m.Oldest(calendar.Day, m.now).Start
	sources, perStep := []source{{Event: t.members[0].Event, Cover: m.Cover(calendar.Span{Start: oldest, End: max(oldest, t.span.Start)}, m.now)}}, 1
	for i := range t.members {
		if sources = append(sources, t.members[i]); t.hasOwnReturns() {
			sources, perStep = append(sources, t.returns[i]), 2
		}
	}
	r, err := e.read(ctx, m, sources, scope{bytes: newcomersBytes})
	if err != nil || len(t.cohorts) == 0 {
		return r.coverage(ctx, t.span, err)
	}
	w := &newcomerWalk{reading: r, table: t, sources: sources, perStep: perStep, past: map[bitpage.Page]*newcomers{}, keep: map[bitpage.Page]func(any, int){}}
	defer func() {
		for _, keep := range w.keep {
			keep(nil, 0)
		}
	}()
	var recalled, others []bitpage.Page
	for _, page := range r.pages(sources) {
		if err := w.recall(ctx, page); err != nil {
			return Coverage{}, err
		} else if w.past[page] != nil {
			recalled = append(recalled, page)
		} else {
			others = append(others, page)
		}
	}
	if err = w.walkFrom(ctx, len(sources)-perStep, recalled); err == nil {
		err = w.walkFrom(ctx, 0, others)
	}
	return r.coverage(ctx, t.span, err)
}

// newcomerWalk fills a table of new users. Its sources are the time before
// the first step, and then the members and any other returns of each.
type newcomerWalk struct {
	*reading
	table
	sources []source
	perStep int
	past    map[bitpage.Page]*newcomers // before the last step
	keep    map[bitpage.Page]func(any, int)
}

func (w *newcomerWalk) recall(ctx context.Context, page bitpage.Page) error {
	closed := calendar.Cover{Span: calendar.Span{Start: w.sources[0].Start, End: w.members[len(w.members)-1].Start}}
	sources := []source{{Event: w.members[0].Event, Cover: closed}, {Event: w.returns[0].Event, Cover: closed}}
	if slices.ContainsFunc(sources, func(s source) bool { return len(w.appendLocal(nil, s, page)) > 0 }) {
		return nil
	}
	what := fmt.Sprint("new users ", w.span.Start, " ", len(w.cohorts), " ", w.returns[0].Event)
	value, keep, err := w.view.Recall(ctx, what, sources, page)
	w.past[page], _ = value.(*newcomers)
	w.keep[page] = keep
	return err
}

func (w *newcomerWalk) walkFrom(ctx context.Context, first int, pages []bitpage.Page) error {
	var fresh *roaring.Bitmap // the new users of the step at hand
	return w.walk(ctx, w.sources[first:], pages, func(page bitpage.Page, source int, found bitpage.Parts) error {
		users, step, turn := bitpage.Union(found), (first+source-1)/w.perStep, (first+source-1)%w.perStep
		if first+source == 0 {
			w.past[page] = &newcomers{seen: users.Clone(), marks: users.GetCardinality()}
			return nil
		}
		past := w.past[page]
		if turn == 0 {
			fresh = roaring.AndNot(users, past.seen)
		}
		if turn < w.perStep-1 {
			return nil
		}
		if step < len(w.cohorts)-1 {
			past.add(fresh, users)
			return nil
		}
		if keep := w.keep[page]; keep != nil && past.isWorthKeeping() {
			keep(past, past.bytes())
		}
		past.addTo(w.cohorts, past.column(fresh, users))
		delete(w.past, page)
		return nil
	})
}

// newcomers is the cohorts of one page, up to some step.
type newcomers struct {
	seen *roaring.Bitmap
	// cohort is the step plus one by offset, or 0 for a user who is in no cohort.
	cohort  []uint16
	columns []column
	marks   uint64 // that it was worked out from
}

// column is the size of one step's cohort, and how many of each cohort so far returned in that step.
type column struct {
	size     int
	returned []int32
}

// column works out the next step, whose new users are fresh. It changes nothing.
func (n *newcomers) column(fresh, returns *roaring.Bitmap) column {
	returned := make([]int32, 1+len(n.columns)+1)
	for offsets := range batches(returns) {
		for _, offset := range offsets {
			if int(offset) < len(n.cohort) {
				returned[n.cohort[offset]]++
			}
		}
	}
	returned[len(returned)-1] = int32(fresh.AndCardinality(returns))
	return column{int(fresh.GetCardinality()), returned[1:]}
}

// add moves on by one step.
func (n *newcomers) add(fresh, returns *roaring.Bitmap) {
	n.columns, n.marks = append(n.columns, n.column(fresh, returns)), n.marks+returns.GetCardinality()
	if fresh.IsEmpty() {
		return
	}
	n.seen.Or(fresh)
	if users := int(fresh.Maximum()) + 1; users > len(n.cohort) {
		n.cohort = append(make([]uint16, 0, (users+blockUsers-1)/blockUsers*blockUsers), n.cohort...)
		n.cohort = n.cohort[:cap(n.cohort)]
	}
	for offsets := range batches(fresh) {
		for _, offset := range offsets {
			n.cohort[offset] = uint16(len(n.columns))
		}
	}
}

// addTo adds the page to a table, with the given last step.
func (n *newcomers) addTo(cohorts []Cohort, last column) {
	for step, c := range append(slices.Clip(n.columns), last) {
		cohorts[step].Size += c.size
		for i, returned := range c.returned {
			cohorts[i].Returned[step-i] += int(returned)
		}
	}
}

func (n *newcomers) bytes() int {
	return 2*len(n.cohort) + int(ident.BitmapHeapBytes(n.seen)) + 2*len(n.columns)*len(n.columns)
}

// isWorthKeeping is false where the pages themselves, at a byte or two a mark, take less room.
func (n *newcomers) isWorthKeeping() bool { return n.marks > uint64(n.bytes()) }

// batches yields the users in ascending runs, which is several times as fast
// as one by one. Each run overwrites the one before.
func batches(users *roaring.Bitmap) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		offsets, all := make([]uint32, min(users.GetCardinality(), 1024)), users.ManyIterator()
		for n := all.NextMany(offsets); n > 0 && yield(offsets[:n]); {
			n = all.NextMany(offsets)
		}
	}
}
