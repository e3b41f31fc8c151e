package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// MaxTerms is the most terms that a segment may have.
	MaxTerms = 64
	// minStepsPages is how many pages the terms with minimum steps hold together, from their own walk until the formula's.
	minStepsPages = MaxTerms
)

// Segment is the users who are in every term of All, in at least one of Any
// if it has any, and in none of None. Each term needs a window.
type Segment struct{ All, Any, None []Term }

// formula is a segment whose windows are resolved.
type formula struct {
	sources  []store.Source       // those of All, then Any, then None
	all, any int                  // the numbers of those of All and of Any
	minSteps map[int]minStepsTerm // by source
}

// minStepsTerm is a term whose users must have been active in several steps.
type minStepsTerm struct {
	min   calendar.MinSteps
	steps Sequence
}

func (a *Attempt) resolveSegment(segment Segment) (formula, error) {
	f := formula{all: len(segment.All), any: len(segment.Any)}
	for _, terms := range [...][]Term{segment.All, segment.Any, segment.None} {
		for _, term := range terms {
			if err := f.resolveAndAdd(a, term); err != nil {
				return formula{}, err
			}
		}
	}
	return f, nil
}

func (f *formula) resolveAndAdd(a *Attempt, term Term) error {
	window, minSteps := term.Window.CutMinSteps()
	if window == (calendar.Window{}) {
		return fault.New(fault.ErrBadWindow,
			"the term for event %q has no window: give it last, from or period, such as period=all "+
				"for everybody who has a mark in it, or last=5m for those who are online", term.Event)
	}
	if minSteps != (calendar.MinSteps{}) {
		unit, err := minSteps.Check()
		if err == nil { // a bad number of steps is refused by add
			if err := a.Calendar.CheckStep(window, unit, a.Now); err != nil {
				return err
			}
		}
	}
	source, err := a.Resolve(Term{Event: term.Event, Window: window})
	if err != nil {
		return err
	}
	return f.add(a, source, minSteps)
}

// add appends a term. Its minimum steps may be the zero value, for none.
func (f *formula) add(a *Attempt, source store.Source, minSteps calendar.MinSteps) error {
	if minSteps != (calendar.MinSteps{}) {
		unit, err := minSteps.Check()
		if err != nil {
			return err
		}
		if f.minSteps == nil {
			f.minSteps = map[int]minStepsTerm{}
		}
		f.minSteps[len(f.sources)] = minStepsTerm{min: minSteps, steps: a.splitIntoSteps(source, unit)}
	}
	f.sources = append(f.sources, source)
	return nil
}

// splitIntoSteps cuts a source where the steps begin, without widening it.
func (a *Attempt) splitIntoSteps(whole store.Source, unit calendar.Step) Sequence {
	var steps []store.Source
	open := 1
	for _, cover := range a.Calendar.Split(whole.Cover, unit) {
		steps = append(steps, store.Source{Event: whole.Event, Cover: cover})
		// Tomorrow may have the marks of a clock that is ahead.
		if len(steps) > 1 && cover.Start > a.Now.Unix() {
			open++
		}
	}
	return VisitsIn(steps, open, unit)
}

// users returns those of some pages who were active in enough steps. It may leave out a page that has none.
func (t minStepsTerm) users(ctx context.Context, r *Reading, pages []bitpage.Page) (bitpage.Pages, error) {
	found := bitpage.Pages{}
	if t.min.Count > len(t.steps.sources) {
		return found, nil
	}
	finish := func(page bitpage.Page, past *Visits, open []*roaring.Bitmap) {
		found[page] = past.atLeast(t.min.Count, open)
	}
	return found, Accumulate(ctx, r, t.steps, pages, NewVisits, finish)
}

// withEnds gives each endless source the end that it has in a reading, so that a cursor can pin it.
func (f formula) withEnds(r *Reading) formula {
	if f.span().End != calendar.Endless {
		return f
	}
	f.sources = slices.Clone(f.sources)
	for i, source := range f.sources {
		f.sources[i].End = r.endOf(source.Span, source.Event)
	}
	return f
}

// span reaches from the earliest start of the sources to their latest end.
func (f formula) span() calendar.Span {
	span := f.sources[0].Span
	for _, source := range f.sources {
		span = joinSpans(span, source.Span)
	}
	return span
}

// walk calls visit with the formula's users in each page, in order.
func (f formula) walk(
	ctx context.Context, r *Reading, pages []bitpage.Page, visit func(bitpage.Page, *roaring.Bitmap) error,
) error {
	if len(f.minSteps) == 0 {
		return r.WalkWhole(ctx, f.sources, pages, func(page bitpage.Page, users []*roaring.Bitmap) error {
			return visit(page, f.apply(users))
		})
	}
	// A term with minimum steps has a walk of its own, so the common walk reads nothing for it.
	sources := slices.Clone(f.sources)
	for i := range f.minSteps {
		sources[i].Cover = calendar.Cover{}
	}
	for chunk := range slices.Chunk(pages, minStepsPages/len(f.minSteps)) {
		frequent := make(map[int]bitpage.Pages, len(f.minSteps))
		for i, term := range f.minSteps {
			users, err := term.users(ctx, r, chunk)
			if err != nil {
				return err
			}
			frequent[i] = users
		}
		err := r.WalkWhole(ctx, sources, chunk, func(page bitpage.Page, users []*roaring.Bitmap) error {
			for i := range frequent {
				users[i] = orEmpty(frequent[i][page])
			}
			return visit(page, f.apply(users))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// apply combines one page of each source.
func (f formula) apply(users []*roaring.Bitmap) *roaring.Bitmap {
	required := slices.Clip(users[:f.all])
	if f.any > 0 {
		required = append(required, bitpage.Union(users[f.all:f.all+f.any]))
	}
	result := required[0]
	for _, other := range required[1:] {
		result = roaring.And(result, other)
	}
	for _, excluded := range users[f.all+f.any:] {
		result = roaring.AndNot(result, excluded)
	}
	return result
}

// listingBytes is the memory that listing so many of the formula's users takes.
func (f formula) listingBytes(limit int) int64 {
	bytes := len(f.sources)*PageBytes + limit*idBytes
	if len(f.minSteps) > 0 {
		bytes += VisitsBytes + minStepsPages*PageBytes
	}
	for _, term := range f.minSteps {
		bytes += len(term.steps.sources) * sourceBytes
	}
	return int64(bytes)
}
