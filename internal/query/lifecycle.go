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

// Lifecycle runs readLifecycle.
func (e *Engine) Lifecycle(ctx context.Context, term Term, unit calendar.Step) (Lifecycle, error) {
	return Run(ctx, e, func(attempt *Attempt) (Lifecycle, error) { return readLifecycle(ctx, attempt, term, unit) })
}

// readLifecycle compares each step with the one before it, and with all that is kept before that.
func readLifecycle(ctx context.Context, attempt *Attempt, term Term, unit calendar.Step) (Lifecycle, error) {
	steps, err := attempt.Steps(term.Window, unit, MaxSteps)
	if err != nil {
		return Lifecycle{}, err
	}
	all := attempt.WithEarlier(steps, 1)
	earlier := len(all.Points) - len(steps.Points) // 0 if the step before the window has expired
	points := make([]LifecyclePoint, len(steps.Points))
	for i, step := range steps.Points {
		previous := earlier + i - 1
		points[i] = LifecyclePoint{
			From:    attempt.Calendar.Time(step.Start),
			To:      attempt.Calendar.Time(step.End),
			Partial: step.Running || step.PartlyExpired || previous < 0 || all.Points[previous].PartlyExpired,
		}
	}

	sources := all.Sources(term.Event)
	sources = slices.Insert(sources, 0, attempt.AllBefore(sources[0]))
	reading, err := attempt.ReadSteps(ctx, steps, sources, 2*PageBytes)
	if err != nil {
		return Lifecycle{}, err
	}
	begin := func() *lifecyclePage { return &lifecyclePage{seen: roaring.New(), previous: roaring.New()} }
	addPage := func(_ bitpage.Page, past *lifecyclePage, last []*roaring.Bitmap) {
		counts := append(slices.Clip(past.steps), past.compare(last[0]))
		for i, step := range counts[earlier:] {
			points[i].New += step.users - step.seen
			points[i].Returning += step.returning
			points[i].Resurrected += step.seen - step.returning
			points[i].Dormant += step.previous - step.returning
		}
	}
	sequence := SequenceOf(sources, 1, "lifecycle", unit, len(all.Points))
	if err := Accumulate(ctx, reading, sequence, reading.Pages(sources), begin, addPage); err != nil {
		return Lifecycle{}, err
	}

	coverage, err := reading.Coverage(ctx, steps.Span)
	if err != nil {
		return Lifecycle{}, err
	}
	return Lifecycle{Points: points, KnownSince: reading.KnownSince(ctx, term.Event), Coverage: coverage}, nil
}

// lifecyclePage is the accumulator of a lifecycle. Its first source is all the time before the steps.
type lifecyclePage struct {
	seen     *roaring.Bitmap // in any source so far
	previous *roaring.Bitmap // in the latest step
	steps    []stepOverlap
}

// stepOverlap compares the users of a step with those before it.
type stepOverlap struct {
	users     int // in the step
	previous  int // in the step before
	seen      int // in the step and at any earlier time
	returning int // in the step and in the one before
}

func (p *lifecyclePage) compare(users *roaring.Bitmap) stepOverlap {
	return stepOverlap{
		users:     int(users.GetCardinality()),
		previous:  int(p.previous.GetCardinality()),
		seen:      int(users.AndCardinality(p.seen)),
		returning: int(users.AndCardinality(p.previous)),
	}
}

func (p *lifecyclePage) Add(source int, users *roaring.Bitmap) {
	if source > 0 {
		p.steps = append(p.steps, p.compare(users))
		p.previous = users
	}
	p.seen.Or(users)
}

func (p *lifecyclePage) Seal() int { return 32*len(p.steps) + HeapBytes(p.seen, p.previous) }
