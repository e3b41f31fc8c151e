package query

import (
	"context"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// RollingBytes is the memory that [Reading.CountRolling] takes.
func RollingBytes(width int) int64 {
	return int64(stepsByUserBytes + (min(width, mostDenseSteps)+3)*PageBytes)
}

// CountRolling counts, for each of some steps, its users and those of the steps before it, width in all.
func (r *Reading) CountRolling(ctx context.Context, steps []store.Source, unit calendar.Step, width int) ([]int, error) {
	counts := make([]int, len(steps))
	scratch := &rollingScratch{width: width, steps: len(steps)}
	begin := func() *rollingPage { return &rollingPage{scratch: scratch} }
	finish := func(_ bitpage.Page, past *rollingPage, open []*roaring.Bitmap) {
		for i, users := range past.counts {
			counts[i] += users
		}
		last := open[0]
		counts[len(steps)-1] += past.recent.Len() + int(last.GetCardinality()) - Overlaps(last, past.recent.Bitmap())[0]
	}
	return counts, Accumulate(ctx, r, SequenceOf(steps, 1, "rolling", unit, width), r.Pages(steps), begin, finish)
}

// rollingPage is the accumulator of a rolling series.
type rollingPage struct {
	// counts has the rolling count of each closed step.
	counts []int
	// recent is the users of the closed steps that the open one's count takes in.
	recent *bitpage.Compressed

	// These serve until it is sealed. The window begins with the first step that has users.
	scratch *rollingScratch
	window  rollingWindow
}

func (p *rollingPage) Add(step int, users *roaring.Bitmap) {
	if p.window == nil && users.IsEmpty() {
		p.counts = append(p.counts, 0)
		return
	}
	if p.window == nil {
		p.window = p.scratch.windowFor(users)
	}
	p.counts = append(p.counts, p.window.add(step, users))
}

func (p *rollingPage) Seal() int {
	recent := roaring.New()
	if p.window != nil {
		recent = p.window.recent()
	}
	p.recent = bitpage.CompressIfSparse(recent)
	p.scratch = nil
	p.window = nil
	return 8*len(p.counts) + p.recent.HeapBytes()
}

// rollingWindow moves over the steps of one page. Either kind takes the same time for any width.
type rollingWindow interface {
	// add moves on to the next step, and returns how many users the window then has.
	add(step int, users *roaring.Bitmap) int
	// recent returns, after the last closed step, those who stay in the window for the open one.
	recent() *roaring.Bitmap
}

// rollingScratch is the memory that the pages of one query use in turn.
type rollingScratch struct {
	width, steps int
	rows         []dense
	latest       stepsByUser
}

// windowFor returns an empty window, of the kind that suits steps like the given one.
func (s *rollingScratch) windowFor(users *roaring.Bitmap) rollingWindow {
	if s.width > mostDenseSteps || users.GetCardinality() < manyUsers {
		clear(s.latest)
		return &sparseWindow{width: s.width, latest: &s.latest, latestIn: make([]int, s.steps), staying: roaring.New()}
	}
	if s.rows == nil {
		s.rows = make([]dense, s.width+2)
	}
	for i := range s.rows {
		s.rows[i] = s.rows[i][:0]
	}
	return &denseWindow{rows: s.rows[1:], begun: &s.rows[0]}
}

// sparseWindow counts a user while their latest step is near enough, so it looks at each mark once.
type sparseWindow struct {
	width    int
	latest   *stepsByUser
	latestIn []int // by step plus one: the number of users whose latest step it is
	inside   int   // the number of users whose latest step is near enough
	staying  *roaring.Bitmap
}

func (w *sparseWindow) add(step int, users *roaring.Bitmap) int {
	passed := max(step+1-w.width, 0) // the number of steps that are too far back for this one's count
	if passed > 0 {
		w.inside -= w.latestIn[passed]
	}
	latest := w.latest.withRoomFor(users)
	for offsets := range bitpage.Batches(users) {
		for _, offset := range offsets {
			w.latestIn[latest[offset]]--
			if int(latest[offset]) <= passed {
				w.inside++
			}
			latest[offset] = uint16(step + 1)
		}
	}
	w.latestIn[step+1] = int(users.GetCardinality())
	if step >= len(w.latestIn)-w.width {
		w.staying.Or(users)
	}
	return w.inside
}

func (w *sparseWindow) recent() *roaring.Bitmap { return w.staying }

// denseWindow cuts the steps into runs as long as itself. It then always holds
// the end of one run and the start of the next, and has the union of each at hand.
type denseWindow struct {
	// rows has the steps of the present run, up to next. From there on, each row has the union
	// of the last run's steps from its own place to the end. One more row stays empty.
	rows []dense
	next int
	// begun is the union of the present run's steps.
	begun *dense
}

func (w *denseWindow) add(_ int, users *roaring.Bitmap) (count int) {
	w.begun.grow(wordsFor(users))
	begun := *w.begun
	w.rows[w.next].set(users, len(begun))
	w.rows[w.next+1].grow(len(begun))
	row, earlier := w.rows[w.next][:len(begun)], w.rows[w.next+1][:len(begun)]
	for i := range begun {
		begun[i] |= row[i]
		count += bits.OnesCount64(begun[i] | earlier[i])
	}

	w.next++
	if w.next == len(w.rows)-1 {
		for place := w.next - 2; place > 0; place-- {
			w.rows[place].add(w.rows[place+1])
		}
		clear(begun)
		w.next = 0
	}
	return count
}

func (w *denseWindow) recent() *roaring.Bitmap {
	w.begun.add(w.rows[w.next+1])
	return w.begun.bitmap()
}
