package query

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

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
	// isRunning is set if the last step has not ended.
	isRunning bool
}

func (a *Attempt) newCohortTable(steps Steps, rules CohortRules) *cohortTable {
	t := &cohortTable{rules: rules, cohorts: emptyCohorts(len(steps.Points))}
	t.isRunning = steps.Span.End > a.Now.Unix()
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

func addCohorts(sum, cohorts []CohortCounts, sign int) {
	for i, cohort := range cohorts {
		sum[i].Size += sign * cohort.Size
		for k, returned := range cohort.Returned {
			sum[i].Returned[k] += sign * returned
		}
	}
}
