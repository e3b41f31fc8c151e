package query

import (
	"context"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/calendar"
)

// maxCohorts makes about 100,000 cells, and covers every day kept by default.
const maxCohorts = 450

// RetentionQuestion says who forms the cohorts and what counts as a return.
type RetentionQuestion struct {
	Term
	Step        calendar.Step
	OnlyNew     bool
	ReturnEvent string
	// OnOrAfter makes a return count for all the steps before it too.
	OnOrAfter bool
}

// Retention is a cohort for each step, oldest first.
type Retention struct {
	Cohorts []Cohort
	Coverage
}

// Cohort is the users of one step, and how many of them returned in it and in each later one.
type Cohort struct {
	From, To time.Time
	Size     int
	Returned []int
	Partial  bool
}

// Retention builds a retention table.
func (e *Engine) Retention(ctx context.Context, q RetentionQuestion) (Retention, error) {
	return answer(ctx, e, func(m moment) (Retention, error) {
		s, err := m.stepping(q.Window, q.Step, maxCohorts)
		if err != nil {
			return Retention{}, err
		}
		t := m.table(q, s)
		tabulate, bytes := t.tabulateWhole, t.wholeBytes()
		if q.OnlyNew && !q.OnOrAfter {
			tabulate, bytes = t.tabulateNew, newcomersBytes
		}
		_, coverage, err := e.readSteps(ctx, m, s, t.sources, bytes, func(r *reading) error { return tabulate(ctx, r) })
		return Retention{t.cohorts, coverage}, err
	})
}

// table is a retention table that is being filled. Its sources are, for new users, the
// time before the first step; and then the members of each step, and its returns if they are others.
type table struct {
	RetentionQuestion
	sequence
	cohorts []Cohort
}

func (m moment) table(q RetentionQuestion, s stepping) table {
	t := table{RetentionQuestion: q, cohorts: emptyCohorts(len(s.steps))}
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
	t.sequence = sequenceOf(sources, t.perStep(), "retention", q.Step, len(s.steps), q.OnlyNew, q.OnOrAfter, q.ReturnEvent)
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
func (t table) perStep() int {
	if t.Event == t.ReturnEvent {
		return 1
	}
	return 2
}

// cohortsOf works out the table of one page from its users in every source.
func (t table) cohortsOf(users []*roaring.Bitmap, scratch *userTally) []Cohort {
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
