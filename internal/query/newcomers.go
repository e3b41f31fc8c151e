package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// newcomersBytes allows for both forms of the cohorts. As bitmaps they take at most 3 bytes for each user.
const newcomersBytes = stepsByUserBytes + 3*bitpage.Bits + 3*PageBytes + 2*MaxCohorts*MaxCohorts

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
	columns []cohortColumn
	// seen is the users of all the closed sources but the returns. Until it is sealed, seenSoFar takes its place.
	seen      *bitpage.Compressed
	seenSoFar *dense
	fresh     *roaring.Bitmap // the new users of the step at hand

	// cohorts has the users of each step, for as long as those are few or dense. Then cohortOf takes its place.
	cohorts  []*roaring.Bitmap
	cohortOf stepsByUser
	// cohortsCost is about how many users can be looked up in cohortOf in the time of going through the cohorts.
	cohortsCost uint64
}

// cohortColumn is the size of one step's cohort, and how many of each cohort so far returned in that step.
type cohortColumn struct {
	size     int
	returned []int32
}

func (n *newcomers) Add(source int, users *roaring.Bitmap) {
	if source == 0 {
		n.seenSoFar = newDense()
		n.seenSoFar.set(users, wordsFor(users))
		return
	}
	// With one source for each step, it is both the members and the returns.
	areMembers := (source-1)%n.perStep == 0
	areReturns := source%n.perStep == 0
	if areMembers {
		n.fresh = n.seenSoFar.addNew(users)
	}
	if areReturns {
		n.columns = append(n.columns, n.nextColumn(n.fresh, users))
		n.addCohort(n.fresh, users.GetCardinality())
	}
}

// addCohort remembers the latest column's cohort, in the form that suits steps with so many returns.
func (n *newcomers) addCohort(users *roaring.Bitmap, returns uint64) {
	// Making cohortOf has a cost of its own, which few users are not worth.
	const containerCost, denseContainerCost, leastCost = 16, 64, 4 * manyUsers
	if n.cohortOf != nil {
		n.cohortOf.note(users, len(n.columns)-1)
		return
	}
	n.cohorts = append(n.cohorts, users)
	stats := users.Stats()
	n.cohortsCost += stats.ArrayContainerValues/2 + containerCost*stats.Containers + denseContainerCost*stats.BitmapContainers
	if n.cohortsCost > max(returns, leastCost) {
		for step, cohort := range n.cohorts {
			n.cohortOf.note(cohort, step)
		}
		n.cohorts = nil
	}
}

func (n *newcomers) nextColumn(fresh, returns *roaring.Bitmap) cohortColumn {
	returned := make([]int32, 0, len(n.columns)+1)
	if n.cohortOf != nil {
		returned = append(returned, n.cohortOf.histogram(returns, len(n.columns))...)
	}
	for _, count := range Overlaps(returns, append(slices.Clip(n.cohorts), fresh)...) {
		returned = append(returned, int32(count))
	}
	return cohortColumn{size: int(fresh.GetCardinality()), returned: returned}
}

func (n *newcomers) Seal() int {
	n.seen = bitpage.CompressIfSparse(n.seenSoFar.bitmap())
	densePool.Put(n.seenSoFar)
	n.seenSoFar, n.fresh = nil, nil
	return 2*len(n.cohortOf) + HeapBytes(n.cohorts...) + n.seen.HeapBytes() + 2*len(n.columns)*len(n.columns)
}

// addTo adds the page to a table, with the users of its last step.
func (n *newcomers) addTo(cohorts []CohortCounts, members, returns *roaring.Bitmap) {
	last := n.nextColumn(roaring.AndNot(members, n.seen.Bitmap()), returns)
	for step, column := range append(slices.Clip(n.columns), last) {
		cohorts[step].Size += column.size
		for i, returned := range column.returned {
			cohorts[i].Returned[step-i] += int(returned)
		}
	}
}
