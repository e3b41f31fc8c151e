package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

// Segment is the users who are in every term of All, in at least one of Any
// if it has any, and in none of None. Each term needs a window.
type Segment struct{ All, Any, None []Term }

// formula is a segment whose windows are resolved.
type formula struct {
	sources  []source // those of All, then Any, then None
	all, any int
	quotas   map[int]minStepsTerm // by source
}

func (f *formula) add(m Attempt, s source, quota calendar.MinSteps) (err error) {
	if quota != (calendar.MinSteps{}) {
		f.quotas[len(f.sources)], err = m.quotaTerm(s, quota)
	}
	f.sources = append(f.sources, s)
	return err
}

func (m Attempt) source(term Term, fallback calendar.Window) (source, error) {
	cover, err := m.Resolve(cmp.Or(term.Window, fallback), m.now)
	return source{Event: term.Event, Cover: cover}, err
}

func (m Attempt) formula(segment Segment) (formula, error) {
	f := formula{all: len(segment.All), any: len(segment.Any), quotas: map[int]minStepsTerm{}}
	for _, term := range slices.Concat(segment.All, segment.Any, segment.None) {
		window, quota := term.Window.CutMinSteps()
		if window == (calendar.Window{}) {
			return formula{}, fault.New(fault.ErrBadWindow,
				"the term for event %q has no window: give it last, from or period, such as period=all for everybody who has a mark in it, or last=5m for those who are online", term.Event)
		}
		// A term without a quota has no step, and f.add refuses a bad one.
		if step, err := quota.Check(); err == nil {
			if err := m.CheckStep(window, step, m.now); err != nil {
				return formula{}, err
			}
		}
		cover, err := m.Resolve(window, m.now)
		if err == nil {
			err = f.add(m, source{Event: term.Event, Cover: cover}, quota)
		}
		if err != nil {
			return formula{}, err
		}
	}
	return f, nil
}

// span reaches from the earliest start of the sources to their latest end.
func (f formula) span() calendar.Span {
	span := f.sources[0].Span
	for _, s := range f.sources {
		span = calendar.Span{Start: min(span.Start, s.Start), End: max(span.End, s.End)}
	}
	return span
}

// apply combines one page of each source.
func (f formula) apply(users []*roaring.Bitmap) *roaring.Bitmap {
	required := slices.Clone(users[:f.all])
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

// listingBytes is what listing some of the formula's users holds.
func (f formula) listingBytes(limit int) int64 {
	bytes := len(f.sources)*PageBytes + limit*idBytes
	if len(f.quotas) > 0 {
		bytes += VisitsBytes + minStepsPages*PageBytes
	}
	for _, term := range f.quotas {
		bytes += len(term.sources) * sourceBytes
	}
	return int64(bytes)
}

// minStepsPages is how many pages the terms with a quota hold together, from their own walk until the formula's.
const minStepsPages = MaxTerms

// minStepsTerm is a term that needs its users in several steps.
type minStepsTerm struct {
	calendar.MinSteps
	Sequence
}

func (m Attempt) quotaTerm(whole source, quota calendar.MinSteps) (minStepsTerm, error) {
	step, err := quota.Check()
	if err != nil {
		return minStepsTerm{}, err
	}
	var steps []source
	open := 1
	for _, cover := range m.Split(whole.Cover, step) {
		// Tomorrow may have the marks of a clock that is ahead.
		if steps = append(steps, source{Event: whole.Event, Cover: cover}); len(steps) > 1 && cover.Start > m.now.Unix() {
			open++
		}
	}
	return minStepsTerm{quota, VisitsIn(steps, open, step)}, nil
}

// users leaves out the pages where nobody can meet the quota.
func (t minStepsTerm) users(ctx context.Context, r *Reading, pages []bitpage.Page) (bitpage.Pages, error) {
	found := bitpage.Pages{}
	if t.Count > len(t.sources) {
		return found, nil
	}
	return found, Accumulate(ctx, r, t.Sequence, pages, NewVisits(), func(page bitpage.Page, past *Visits, open []*roaring.Bitmap) {
		found[page] = past.atLeast(t.Count, open)
	})
}

// walkFormula calls visit with the formula's users in each page, in order.
func (r *Reading) walkFormula(ctx context.Context, f formula, pages []bitpage.Page, visit func(bitpage.Page, *roaring.Bitmap) error) error {
	sources, atOnce := slices.Clone(f.sources), max(len(pages), 1)
	for i := range f.quotas {
		sources[i].Cover, atOnce = calendar.Cover{}, minStepsPages/len(f.quotas)
	}
	for some := range slices.Chunk(pages, atOnce) {
		met := make(map[int]bitpage.Pages, len(f.quotas))
		for i, term := range f.quotas {
			var err error
			if met[i], err = term.users(ctx, r, some); err != nil {
				return err
			}
		}
		err := r.walkWhole(ctx, sources, some, func(page bitpage.Page, users []*roaring.Bitmap) error {
			for i := range met {
				users[i] = orEmpty(met[i][page])
			}
			return visit(page, f.apply(users))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
