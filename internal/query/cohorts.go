package query

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// MaxCohorts makes about 100,000 cells, and covers every day kept by default.
const MaxCohorts = 450

// CohortRules says who forms the cohorts of a retention table, and what counts as a return.
type CohortRules struct {
	Event, ReturnEvent string
	// OnlyNew leaves out the users who were seen in an earlier step, or before the first.
	OnlyNew bool
	// OnOrAfter makes a return count for all the steps before it too.
	OnOrAfter bool
}

// CohortCounts is the number of users of one step, and how many of them returned in it and in each later one.
type CohortCounts struct {
	Size     int
	Returned []int
}

// CountCohorts reads a retention table, which has a cohort for each of at most MaxCohorts steps.
func (a *Attempt) CountCohorts(ctx context.Context, steps Steps, rules CohortRules) ([]CohortCounts, Coverage, error) {
	t := a.newCohortTable(steps, rules)
	fill := t.fillByPage
	bytes := t.byPageBytes()
	if rules.OnlyNew && !rules.OnOrAfter {
		fill = t.fillWithNewcomers
		bytes = newcomersBytes
	}
	r, err := a.ReadSteps(ctx, steps, t.sequence.sources, bytes)
	if err != nil {
		return nil, Coverage{}, err
	}
	if err := fill(ctx, r); err != nil {
		return nil, Coverage{}, err
	}
	coverage, err := r.Coverage(ctx, steps.Span)
	return t.cohorts, coverage, err
}

// cohortTable is a retention table that is being filled.
type cohortTable struct {
	rules CohortRules
	// sequence starts, for new users, with the time before the first step. Then
	// it has the members of each step, and its returns if they are another event.
	sequence Sequence
	cohorts  []CohortCounts
}

func (a *Attempt) newCohortTable(steps Steps, rules CohortRules) *cohortTable {
	t := &cohortTable{rules: rules, cohorts: emptyCohorts(len(steps.Points))}
	members := steps.Sources(rules.Event)
	returns := steps.Sources(rules.ReturnEvent)
	var sources []store.Source
	if rules.OnlyNew {
		sources = append(sources, a.AllBefore(members[0]))
	}
	for i := range members {
		sources = append(sources, members[i])
		if rules.ReturnEvent != rules.Event {
			sources = append(sources, returns[i])
		}
	}
	t.sequence = SequenceOf(sources, t.perStep(),
		"retention", steps.Unit, len(steps.Points), rules.OnlyNew, rules.OnOrAfter, rules.ReturnEvent)
	return t
}

func emptyCohorts(n int) []CohortCounts {
	cohorts := make([]CohortCounts, n)
	for i := range cohorts {
		cohorts[i].Returned = make([]int, n-i)
	}
	return cohorts
}

// perStep is the number of sources of a step.
func (t *cohortTable) perStep() int {
	if t.rules.Event == t.rules.ReturnEvent {
		return 1
	}
	return 2
}

// cohortsOf works out the table of one page from its users in every source.
func (t *cohortTable) cohortsOf(users []*roaring.Bitmap, scratch *userTally) []CohortCounts {
	n := len(t.cohorts)
	inSteps := users[len(users)-n*t.perStep():]
	members := make([]*roaring.Bitmap, n)
	returns := make([]*roaring.Bitmap, n)
	for i := range n {
		members[i] = inSteps[i*t.perStep()]
		returns[i] = inSteps[(i+1)*t.perStep()-1]
	}
	if t.rules.OnlyNew {
		seen := users[0].Clone()
		for i := range members {
			members[i] = roaring.AndNot(members[i], seen)
			seen.Or(members[i])
		}
	}
	cohorts := emptyCohorts(n)
	if t.rules.OnOrAfter {
		scratch.tallyOnOrAfter(cohorts, members, returns)
	} else {
		scratch.tally(cohorts, members, returns)
	}
	return cohorts
}

// pageCohorts is one page's part of a retention table, as some query found it. It never changes.
type pageCohorts struct {
	cohorts []CohortCounts
	open    []*roaring.Bitmap
	// closedMarks shows whether a later query has read the same closed steps.
	// A back-fill can reach the cache's pages before it reaches the cached result.
	closedMarks uint64
}

func (t *cohortTable) byPageBytes() int64 {
	const tablesAtOnce = 3
	bytes := stepsByUserBytes + len(t.sequence.sources)*PageBytes + tablesAtOnce*t.cellsBytes()
	return int64(bytes) + tallyBytes(len(t.cohorts))
}

func (t *cohortTable) cellsBytes() int { return 4 * len(t.cohorts) * len(t.cohorts) }

// fillByPage needs every step of a page at once. The cache keeps each page's latest table,
// which the next query corrects for the users who have come since.
func (t *cohortTable) fillByPage(ctx context.Context, r *Reading) error {
	pages := r.Pages(t.sequence.sources)
	results, err := OpenResults[*atomic.Pointer[pageCohorts]](ctx, r, t.sequence.name, t.sequence.closedSpans(), pages)
	if err != nil {
		return err
	}
	defer results.Close()
	var scratch userTally
	return r.WalkWhole(ctx, t.sequence.sources, pages, func(page bitpage.Page, users []*roaring.Bitmap) error {
		latest, found := results.Get(page)
		if !found {
			latest = new(atomic.Pointer[pageCohorts])
		}
		current := t.revised(latest.Load(), users, &scratch)
		latest.Store(current)
		bytes := t.cellsBytes() + t.perStep()*PageBytes
		if !found && bytes < HeapBytes(users[:t.sequence.closed]...) { // or else the pages themselves take less room
			results.Put(page, latest, bytes)
		}
		addCohorts(t.cohorts, current.cohorts, 1)
		return nil
	})
}

// revised returns the table of a page, from an earlier one if there is one and few users differ.
// A table is a sum over users, so those few are taken out as they were and put in as they are.
func (t *cohortTable) revised(earlier *pageCohorts, users []*roaring.Bitmap, scratch *userTally) *pageCohorts {
	closed := users[:t.sequence.closed]
	current := &pageCohorts{open: slices.Clone(users[t.sequence.closed:])}
	for _, step := range closed {
		current.closedMarks += step.GetCardinality()
	}
	if earlier == nil || earlier.closedMarks != current.closedMarks {
		current.cohorts = t.cohortsOf(users, scratch)
		return current
	}

	changed := roaring.New()
	for i, step := range current.open {
		changed.Or(roaring.Xor(step, earlier.open[i]))
	}
	if changed.IsEmpty() {
		return earlier
	}
	areFew := 8*changed.GetCardinality()*uint64(len(closed)) < current.closedMarks
	if !areFew {
		current.cohorts = t.cohortsOf(users, scratch)
		return current
	}

	closed = within(changed, closed)
	current.cohorts = emptyCohorts(len(t.cohorts))
	addCohorts(current.cohorts, earlier.cohorts, 1)
	addCohorts(current.cohorts, t.cohortsOf(slices.Concat(closed, within(changed, earlier.open)), scratch), -1)
	addCohorts(current.cohorts, t.cohortsOf(slices.Concat(closed, within(changed, current.open)), scratch), 1)
	return current
}

func addCohorts(sum, cohorts []CohortCounts, sign int) {
	for i, cohort := range cohorts {
		sum[i].Size += sign * cohort.Size
		for k, returned := range cohort.Returned {
			sum[i].Returned[k] += sign * returned
		}
	}
}
