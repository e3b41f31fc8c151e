package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

const newcomersBytes = StepsByUserBytes + 3*PageBytes + 2*MaxCohorts*MaxCohorts

// fillWithNewcomers needs one step of a page at a time. A new user
// is in one cohort only, so it is enough to remember which.
func (t *cohortTable) fillWithNewcomers(ctx context.Context, r *Reading) error {
	begin := func() *newcomers { return &newcomers{perStep: t.perStep()} }
	finish := func(_ bitpage.Page, past *newcomers, open []*roaring.Bitmap) {
		past.addTo(t.cohorts, open[0], open[len(open)-1])
	}
	return Accumulate(ctx, r, t.sequence, r.Pages(t.sequence.sources), begin, finish)
}

// newcomers is the accumulator of a table of new users. Its first source is all the time before the steps.
type newcomers struct {
	perStep int
	seen    *roaring.Bitmap
	fresh   *roaring.Bitmap // the new users of the step at hand
	cohort  StepsByUser
	columns []cohortColumn
}

// cohortColumn is the size of one step's cohort, and how many of each cohort so far returned in that step.
type cohortColumn struct {
	size     int
	returned []int32
}

func (n *newcomers) Add(source int, users *roaring.Bitmap) {
	if source == 0 {
		n.seen = users.Clone()
		return
	}
	// With one source for each step, it is both the members and the returns.
	areMembers := (source-1)%n.perStep == 0
	areReturns := source%n.perStep == 0
	if areMembers {
		n.fresh = roaring.AndNot(users, n.seen)
	}
	if areReturns {
		n.columns = append(n.columns, n.nextColumn(n.fresh, users))
		n.seen.Or(n.fresh)
		n.cohort.note(n.fresh, len(n.columns)-1)
	}
}

func (n *newcomers) nextColumn(fresh, returns *roaring.Bitmap) cohortColumn {
	returned := n.cohort.histogram(returns, len(n.columns)+1)
	returned[len(n.columns)] = int32(fresh.AndCardinality(returns))
	return cohortColumn{size: int(fresh.GetCardinality()), returned: returned}
}

func (n *newcomers) Seal() int {
	n.fresh = nil
	return 2*len(n.cohort) + HeapBytes(n.seen) + 2*len(n.columns)*len(n.columns)
}

// addTo adds the page to a table, with the users of its last step.
func (n *newcomers) addTo(cohorts []CohortCounts, members, returns *roaring.Bitmap) {
	last := n.nextColumn(roaring.AndNot(members, n.seen), returns)
	for step, column := range append(slices.Clip(n.columns), last) {
		cohorts[step].Size += column.size
		for i, returned := range column.returned {
			cohorts[i].Returned[step-i] += int(returned)
		}
	}
}
