package aggregator

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
)

// Lifecycle sorts the users of each step of a window by when they were active before it.
type Lifecycle struct {
	// Points has one for each step, oldest first.
	Points []LifecyclePoint `json:"points"`
	// KnownSince is the latest of the oldest kept day, the event's first day and any loss of data.
	// Nothing is known of the time before it, so a user who was active only then is new again.
	KnownSince time.Time `json:"known_since"`
	Coverage
}

// LifecyclePoint splits the users of one step into three, and counts those who stayed away.
type LifecyclePoint struct {
	// From is the start of the step.
	From time.Time `json:"from"`
	// To is the end of the step, and is exclusive.
	To time.Time `json:"to"`
	// New users are in no earlier step that is kept.
	New int `json:"new"`
	// Returning users are in the step before too.
	Returning int `json:"returning"`
	// Resurrected users are in an earlier step, but not in the one before.
	Resurrected int `json:"resurrected"`
	// Dormant users are in the step before, but not in this one.
	Dormant int `json:"dormant"`
	// Partial says that the step is still running, or that it or the one before has expired, wholly or in part.
	Partial bool `json:"partial"`
}

// Lifecycle returns the new, returning, resurrected and dormant users of each day, week or month.
// The first point looks before the window like any other. The window and the limit are as for [Event.Series].
func (e *Event) Lifecycle(ctx context.Context, window Window, step Step) (Lifecycle, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Lifecycle, error) {
		return readLifecycle(ctx, attempt, e.term(window), unit)
	}
	return askByStep(ctx, e, step, calendar.Day, nil, read)
}

// Lifecycle is [Event.Lifecycle] for the default event.
func (a *Aggregator) Lifecycle(ctx context.Context, window Window, step Step) (Lifecycle, error) {
	return a.active.Lifecycle(ctx, window, step)
}

// readLifecycle compares each step with the one before it, and with all that is kept before that.
func readLifecycle(ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step) (Lifecycle, error) {
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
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
	reading, err := attempt.ReadSteps(ctx, steps, sources, 2*query.PageBytes)
	if err != nil {
		return Lifecycle{}, err
	}
	begin := func() *lifecyclePage { return &lifecyclePage{seen: roaring.New(), previous: roaring.New()} }
	addPage := func(_ bitpage.Page, past *lifecyclePage, last []*roaring.Bitmap) {
		counts := append(slices.Clip(past.steps), overlapOf(last[0], past.keptSeen.Bitmap(), past.keptPrevious.Bitmap()))
		for i, step := range counts[earlier:] {
			points[i].New += step.users - step.seen
			points[i].Returning += step.returning
			points[i].Resurrected += step.seen - step.returning
			points[i].Dormant += step.previous - step.returning
		}
	}
	sequence := query.SequenceOf(sources, 1, "lifecycle", unit, len(all.Points))
	if err := query.Accumulate(ctx, reading, sequence, reading.Pages(sources), begin, addPage); err != nil {
		return Lifecycle{}, err
	}

	coverage, err := reading.Coverage(ctx, steps.Span)
	if err != nil {
		return Lifecycle{}, err
	}
	return Lifecycle{Points: points, KnownSince: reading.KnownSince(ctx, term.Event), Coverage: coverageOf(coverage)}, nil
}

// lifecyclePage is the accumulator of a lifecycle. Its first source is all the time before the steps.
type lifecyclePage struct {
	steps    []stepOverlap
	seen     *roaring.Bitmap // in any source so far
	previous *roaring.Bitmap // in the latest step
	// These take the place of the two bitmaps once it is sealed.
	keptSeen, keptPrevious *bitpage.Compressed
}

// stepOverlap compares the users of a step with those before it.
type stepOverlap struct {
	users     int // in the step
	previous  int // in the step before
	seen      int // in the step and at any earlier time
	returning int // in the step and in the one before
}

func overlapOf(users, seen, previous *roaring.Bitmap) stepOverlap {
	overlaps := query.Overlaps(users, seen, previous)
	return stepOverlap{
		users:     int(users.GetCardinality()),
		previous:  int(previous.GetCardinality()),
		seen:      overlaps[0],
		returning: overlaps[1],
	}
}

func (p *lifecyclePage) Add(source int, users *roaring.Bitmap) {
	if source > 0 {
		p.steps = append(p.steps, overlapOf(users, p.seen, p.previous))
		p.previous = users
	}
	p.seen.Or(users)
}

func (p *lifecyclePage) Seal() int {
	p.keptSeen, p.keptPrevious = bitpage.CompressIfSparse(p.seen), bitpage.CompressIfSparse(p.previous)
	p.seen, p.previous = nil, nil
	return 32*len(p.steps) + p.keptSeen.HeapBytes() + p.keptPrevious.HeapBytes()
}
