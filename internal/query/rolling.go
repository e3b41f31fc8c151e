package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

// RollingSeries counts, for each step, the users of that step and of those before it, width in all.
func (e *Engine) RollingSeries(ctx context.Context, term Term, step calendar.Step, width int) (Series, error) {
	switch {
	case width < 1:
		return Series{}, fault.New(fault.ErrBadRequest, "rolling is %d: use a number of steps from 1 to %d", width, MaxSteps)
	case width > MaxSteps:
		return Series{}, fault.New(fault.ErrLimitExceeded, "rolling is %d: use at most %d steps, or a coarser step", width, MaxSteps)
	case width == 1:
		return e.Series(ctx, term, step)
	}
	return Run(ctx, e, func(m Attempt) (Series, error) {
		s, err := m.stepping(term.Window, step, MaxSteps)
		if err != nil {
			return Series{}, err
		}
		steps, points := slices.Concat(m.StepsBefore(s.steps, step, width-1, m.now), s.steps), m.emptyPoints(s.steps)
		lead := len(steps) - len(points)
		for i := range points {
			first := lead + i - (width - 1)
			points[i].Partial = points[i].Partial || first < 0 || steps[first].PartlyExpired
		}
		sources := stepSources(term.Event, steps, s.span)
		_, coverage, err := e.readSteps(ctx, m, s, sources, StepsByUserBytes+PageBytes, func(r *Reading) error {
			var scratch StepsByUser
			begin := func() *rolling {
				clear(scratch)
				return &rolling{width: width, latest: &scratch, latestIn: make([]int, len(sources)), recent: roaring.New()}
			}
			return Accumulate(ctx, r, SequenceOf(sources, 1, "rolling", step, width), r.pages(sources), begin, func(_ bitpage.Page, past *rolling, open []*roaring.Bitmap) {
				for i, users := range past.counts[lead:] {
					points[i].Users += users
				}
				points[len(points)-1].Users += int(past.recent.GetCardinality() + open[0].GetCardinality() - past.recent.AndCardinality(open[0]))
			})
		})
		return Series{points, coverage}, err
	})
}

// rolling is the accumulator of a rolling series. A user counts while their latest
// step is near enough, so each mark is looked at once, whatever the width.
type rolling struct {
	width  int
	counts []int
	// recent is the users of the closed steps that the open one's count takes in.
	recent *roaring.Bitmap

	// Until it is sealed:
	latest   *StepsByUser
	latestIn []int // by step plus one: the users whose latest step it is
	inside   int
}

func (r *rolling) add(step int, users *roaring.Bitmap) {
	left := max(step+1-r.width, 0) // the steps that the count no longer takes in
	if left > 0 {
		r.inside -= r.latestIn[left]
	}
	latest := r.latest.withRoomFor(users)
	for offsets := range Batches(users) {
		for _, offset := range offsets {
			r.latestIn[latest[offset]]--
			if int(latest[offset]) <= left {
				r.inside++
			}
			latest[offset] = uint16(step + 1)
		}
	}
	r.latestIn[step+1], r.counts = int(users.GetCardinality()), append(r.counts, r.inside)
	if step >= len(r.latestIn)-r.width {
		r.recent.Or(users)
	}
}

func (r *rolling) seal() int {
	r.latest, r.latestIn = nil, nil
	return 8*len(r.counts) + HeapBytes(r.recent)
}
