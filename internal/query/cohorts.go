package query

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// pageCohorts is one page's part of a retention table, as some query found it. It never changes.
type pageCohorts struct {
	cohorts []Cohort
	open    []*roaring.Bitmap
	// closedMarks shows whether a later query has read the same closed steps: a back-fill can reach its pages before their cached result.
	closedMarks uint64
}

func (t cohortTable) wholeBytes() int64 {
	const tablesAtOnce = 3
	return int64(StepsByUserBytes+len(t.sources)*PageBytes+tablesAtOnce*t.cellsBytes()) + tallyBytes(len(t.cohorts))
}

func (t cohortTable) cellsBytes() int { return 4 * len(t.cohorts) * len(t.cohorts) }

// tabulateWhole needs every step of a page at once. The cache keeps each page's latest table,
// which the next query corrects for the users who have come since.
func (t cohortTable) tabulateWhole(ctx context.Context, r *Reading) error {
	pages := r.pages(t.sources)
	results, err := OpenResults[*atomic.Pointer[pageCohorts]](ctx, r, t.name, t.closedSpans(), pages)
	defer results.Close()
	if err != nil {
		return err
	}
	var scratch userTally
	return r.walkWhole(ctx, t.sources, pages, func(page bitpage.Page, users []*roaring.Bitmap) error {
		latest, found := results.Get(page)
		if !found {
			latest = new(atomic.Pointer[pageCohorts])
		}
		current := t.revised(latest.Load(), users, &scratch)
		latest.Store(current)
		bytes := t.cellsBytes() + t.perStep()*PageBytes
		if !found && bytes < HeapBytes(users[:t.closed]...) { // or else the pages themselves take less room
			results.Put(page, latest, bytes)
		}
		addCohorts(t.cohorts, current.cohorts, 1)
		return nil
	})
}

// revised returns the table of a page, from an earlier one if there is one and few users differ.
// A table is a sum over users, so those few are taken out as they were and put in as they are.
func (t cohortTable) revised(earlier *pageCohorts, users []*roaring.Bitmap, scratch *userTally) *pageCohorts {
	closed := users[:t.closed]
	current := &pageCohorts{open: slices.Clone(users[t.closed:])}
	for _, step := range closed {
		current.closedMarks += step.GetCardinality()
	}
	if earlier != nil && earlier.closedMarks == current.closedMarks {
		changed := roaring.New()
		for i, step := range current.open {
			changed.Or(roaring.Xor(step, earlier.open[i]))
		}
		if changed.IsEmpty() {
			return earlier
		} else if 8*changed.GetCardinality()*uint64(len(closed)) < current.closedMarks {
			closed, current.cohorts = within(changed, closed), emptyCohorts(len(t.cohorts))
			addCohorts(current.cohorts, earlier.cohorts, 1)
			addCohorts(current.cohorts, t.cohortsOf(slices.Concat(closed, within(changed, earlier.open)), scratch), -1)
			addCohorts(current.cohorts, t.cohortsOf(slices.Concat(closed, within(changed, current.open)), scratch), 1)
			return current
		}
	}
	current.cohorts = t.cohortsOf(users, scratch)
	return current
}

func addCohorts(sum, cohorts []Cohort, sign int) {
	for i, cohort := range cohorts {
		sum[i].Size += sign * cohort.Size
		for k, returned := range cohort.Returned {
			sum[i].Returned[k] += sign * returned
		}
	}
}

// MaxCohorts makes about 100,000 cells, and covers every day kept by default.
const MaxCohorts = 450

// cohortTable is a retention table that is being filled. Its sources are, for new users, the
// time before the first step; and then the members of each step, and its returns if they are others.
type cohortTable struct {
	RetentionQuestion
	Sequence
	cohorts []Cohort
}

func (m Attempt) table(q RetentionQuestion, s Steps) cohortTable {
	t := cohortTable{RetentionQuestion: q, cohorts: emptyCohorts(len(s.steps))}
	for i, step := range s.steps {
		c := &t.cohorts[i]
		c.From, c.To, c.Partial = m.Time(step.Start), m.Time(step.End), step.PartlyExpired || s.steps[len(s.steps)-1].Running
	}
	members, returns := stepSources(q.Event, s.steps, s.span), stepSources(q.ReturnEvent, s.steps, s.span)
	var sources []source
	if q.OnlyNew {
		sources = append(sources, m.allBefore(members[0]))
	}
	for i := range members {
		sources = append(sources, []source{members[i], returns[i]}[:t.perStep()]...)
	}
	t.Sequence = SequenceOf(sources, t.perStep(), "retention", q.Step, len(s.steps), q.OnlyNew, q.OnOrAfter, q.ReturnEvent)
	return t
}

func emptyCohorts(n int) []Cohort {
	cohorts := make([]Cohort, n)
	for i := range cohorts {
		cohorts[i].Returned = make([]int, n-i)
	}
	return cohorts
}

// perStep is the number of sources of a step.
func (t cohortTable) perStep() int {
	if t.Event == t.ReturnEvent {
		return 1
	}
	return 2
}

// cohortsOf works out the table of one page from its users in every source.
func (t cohortTable) cohortsOf(users []*roaring.Bitmap, scratch *userTally) []Cohort {
	n := len(t.cohorts)
	members, returns, steps := make([]*roaring.Bitmap, n), make([]*roaring.Bitmap, n), users[len(users)-n*t.perStep():]
	for i := range n {
		members[i], returns[i] = steps[i*t.perStep()], steps[(i+1)*t.perStep()-1]
	}
	if t.OnlyNew {
		seen := users[0].Clone()
		for i := range members {
			members[i] = roaring.AndNot(members[i], seen)
			seen.Or(members[i])
		}
	}
	cohorts := emptyCohorts(n)
	if t.OnOrAfter {
		scratch.tallyOnOrAfter(cohorts, members, returns)
	} else {
		scratch.tally(cohorts, members, returns)
	}
	return cohorts
}
