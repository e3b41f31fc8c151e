package query

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Lifecycle sorts the users of each step by when they were active before it.
type Lifecycle struct {
	Points     []LifecyclePoint
	KnownSince time.Time
	Coverage
}

// LifecyclePoint is one step of a lifecycle.
type LifecyclePoint struct {
	From, To                             time.Time
	New, Returning, Resurrected, Dormant int
	Partial                              bool
}

// Lifecycle compares each step of a term with the one before it, and with all that is kept before that.
func (e *Engine) Lifecycle(ctx context.Context, term Term, step calendar.Step) (Lifecycle, error) {
	return Run(ctx, e, func(m Attempt) (Lifecycle, error) {
		s, err := m.stepping(term.Window, step, MaxSteps)
		if err != nil {
			return Lifecycle{}, err
		}
		steps := slices.Concat(m.StepsBefore(s.steps, step, 1, m.now), s.steps)
		l, lead := Lifecycle{Points: make([]LifecyclePoint, len(s.steps))}, len(steps)-len(s.steps)
		for i, point := range m.emptyPoints(s.steps) {
			previous := lead + i - 1
			l.Points[i] = LifecyclePoint{From: point.From, To: point.To, Partial: point.Partial || previous < 0 || steps[previous].PartlyExpired}
		}
		sources := stepSources(term.Event, steps, s.span)
		sources = slices.Insert(sources, 0, m.allBefore(sources[0]))
		r, coverage, err := e.readSteps(ctx, m, s, sources, 2*PageBytes, func(r *Reading) error {
			return l.fill(ctx, r, SequenceOf(sources, 1, "lifecycle", step, len(steps)), lead)
		})
		if err != nil {
			return Lifecycle{}, err
		}
		return Lifecycle{l.Points, r.knownSince(term.Event), coverage}, nil
	})
}

// fill leaves out the lead steps, which lie before the window.
func (l Lifecycle) fill(ctx context.Context, r *Reading, s Sequence, lead int) error {
	begin := func() *lives { return &lives{seen: roaring.New(), previous: roaring.New()} }
	return Accumulate(ctx, r, s, r.pages(s.sources), begin, func(_ bitpage.Page, past *lives, open []*roaring.Bitmap) {
		for i, step := range append(slices.Clip(past.steps), past.compare(open[0]))[lead:] {
			point := &l.Points[i]
			point.New += step.users - step.seen
			point.Returning += step.returning
			point.Resurrected += step.seen - step.returning
			point.Dormant += step.previous - step.returning
		}
	})
}

// lives is the accumulator of a lifecycle. Its first source is all the time before the steps.
type lives struct {
	seen, previous *roaring.Bitmap
	steps          []overlaps
}

// overlaps is the number of users of a step and of the one before it, and how many of the first were seen earlier and are in both.
type overlaps struct{ users, previous, seen, returning int }

func (l *lives) compare(users *roaring.Bitmap) overlaps {
	return overlaps{
		users: int(users.GetCardinality()), previous: int(l.previous.GetCardinality()),
		seen: int(users.AndCardinality(l.seen)), returning: int(users.AndCardinality(l.previous)),
	}
}

func (l *lives) add(source int, users *roaring.Bitmap) {
	if source > 0 {
		l.steps, l.previous = append(l.steps, l.compare(users)), users
	}
	l.seen.Or(users)
}

func (l *lives) seal() int { return 32*len(l.steps) + HeapBytes(l.seen, l.previous) }
