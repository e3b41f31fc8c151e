package aggregator

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// RollingSeries is [Event.Series], but each point counts the users of so many steps,
// ending with its own: 28 days give a monthly figure for each day. A point is also
// Partial where those reach before what is kept. Past 20,000 steps it fails with ErrLimitExceeded.
func (e *Event) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	read := func(attempt *query.Attempt, unit calendar.Step) (Series, error) {
		return readRolling(ctx, attempt, e.term(window), unit, steps)
	}
	return askByStep(ctx, e.agg, step, calendar.Minute, checkRolling(steps), read)
}

// RollingSeries is [Event.RollingSeries] for the default event.
func (a *Aggregator) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	return a.active.RollingSeries(ctx, window, step, steps)
}

func checkRolling(width int) error {
	if width < 1 {
		return fault.New(ErrBadRequest, "rolling is %d: use a number of steps from 1 to %d", width, query.MaxSteps)
	}
	if width > query.MaxSteps {
		return fault.New(ErrLimitExceeded,
			"rolling is %d: use at most %d steps, or a coarser step", width, query.MaxSteps)
	}
	return nil
}

// readRolling counts, for each step, the users of that step and of those before it, width in all.
func readRolling(
	ctx context.Context, attempt *query.Attempt, term query.Term, unit calendar.Step, width int,
) (Series, error) {
	if width == 1 {
		return readSeries(ctx, attempt, term, unit)
	}
	steps, err := attempt.Steps(term.Window, unit, query.MaxSteps)
	if err != nil {
		return Series{}, err
	}
	all := attempt.WithEarlier(steps, width-1)
	earlier := len(all.Points) - len(steps.Points) // fewer than asked for where they have expired
	points := emptyPoints(attempt, steps)
	for i := range points {
		first := earlier + i - (width - 1)
		if first < 0 || all.Points[first].PartlyExpired {
			points[i].Partial = true
		}
	}

	sources := all.Sources(term.Event)
	reading, err := attempt.ReadSteps(ctx, steps, sources, query.StepsByUserBytes+query.PageBytes)
	if err != nil {
		return Series{}, err
	}
	var scratch query.StepsByUser
	begin := func() *rollingPage {
		clear(scratch)
		return &rollingPage{width: width, recent: roaring.New(), latest: &scratch, latestIn: make([]int, len(sources))}
	}
	addPage := func(_ bitpage.Page, past *rollingPage, last []*roaring.Bitmap) {
		for i, users := range past.counts[earlier:] {
			points[i].Users += users
		}
		union := past.recent.GetCardinality() + last[0].GetCardinality() - past.recent.AndCardinality(last[0])
		points[len(points)-1].Users += int(union)
	}
	sequence := query.SequenceOf(sources, 1, "rolling", unit, width)
	if err := query.Accumulate(ctx, reading, sequence, reading.Pages(sources), begin, addPage); err != nil {
		return Series{}, err
	}
	coverage, err := reading.Coverage(ctx, steps.Span)
	return Series{Points: points, Coverage: coverageOf(coverage)}, err
}

// rollingPage is the accumulator of a rolling series. A user counts while their latest
// step is near enough, so each mark is looked at once, whatever the width.
type rollingPage struct {
	width int
	// counts has the rolling count of each closed step.
	counts []int
	// recent is the users of the closed steps that the open one's count takes in.
	recent *roaring.Bitmap

	// These serve until it is sealed.
	latest   *query.StepsByUser
	latestIn []int // by step plus one: the number of users whose latest step it is
	inside   int   // the number of users whose latest step is near enough
}

func (p *rollingPage) Add(step int, users *roaring.Bitmap) {
	passed := max(step+1-p.width, 0) // the number of steps that are too far back for this one's count
	if passed > 0 {
		p.inside -= p.latestIn[passed]
	}
	latest := p.latest.WithRoomFor(users)
	for offsets := range query.Batches(users) {
		for _, offset := range offsets {
			p.latestIn[latest[offset]]--
			if int(latest[offset]) <= passed {
				p.inside++
			}
			latest[offset] = uint16(step + 1)
		}
	}
	p.latestIn[step+1] = int(users.GetCardinality())
	p.counts = append(p.counts, p.inside)
	if step >= len(p.latestIn)-p.width {
		p.recent.Or(users)
	}
}

func (p *rollingPage) Seal() int {
	p.latest = nil
	p.latestIn = nil
	return 8*len(p.counts) + query.HeapBytes(p.recent)
}
