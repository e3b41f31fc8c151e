package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

const newcomersBytes = StepsByUserBytes + 3*PageBytes + 2*MaxCohorts*MaxCohorts

// tabulateNew needs one step of a page at a time: a new user is in one cohort only, so remembering which is enough.
func (t cohortTable) tabulateNew(ctx context.Context, r *Reading) error {
	begin := func() *newcomers { return &newcomers{perStep: t.perStep()} }
	return Accumulate(ctx, r, t.Sequence, r.pages(t.sources), begin, func(_ bitpage.Page, past *newcomers, open []*roaring.Bitmap) {
		past.addTo(t.cohorts, open[0], open[len(open)-1])
	})
}

// newcomers is the accumulator of a table of new users.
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

func (n *newcomers) add(source int, users *roaring.Bitmap) {
	if source == 0 {
		n.seen = users.Clone()
		return
	}
	if (source-1)%n.perStep == 0 {
		n.fresh = roaring.AndNot(users, n.seen)
	}
	if source%n.perStep == 0 { // the step's returns
		n.columns = append(n.columns, n.nextColumn(n.fresh, users))
		n.seen.Or(n.fresh)
		n.cohort.note(n.fresh, len(n.columns)-1)
	}
}

func (n *newcomers) nextColumn(fresh, returns *roaring.Bitmap) cohortColumn {
	returned := n.cohort.histogram(returns, len(n.columns)+1)
	returned[len(n.columns)] = int32(fresh.AndCardinality(returns))
	return cohortColumn{int(fresh.GetCardinality()), returned}
}

func (n *newcomers) seal() int {
	n.fresh = nil
	return 2*len(n.cohort) + HeapBytes(n.seen) + 2*len(n.columns)*len(n.columns)
}

// addTo adds the page to a table, with the users of its last step.
func (n *newcomers) addTo(cohorts []Cohort, members, returns *roaring.Bitmap) {
	for step, c := range append(slices.Clip(n.columns), n.nextColumn(roaring.AndNot(members, n.seen), returns)) {
		cohorts[step].Size += c.size
		for i, returned := range c.returned {
			cohorts[i].Returned[step-i] += int(returned)
		}
	}
}
