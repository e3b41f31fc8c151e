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
		steps, span, err := m.Steps(q.Window, q.Step, m.now, maxCohorts)
		if err != nil {
			return Retention{}, err
		}
		n := len(steps)
		cohorts := make([]Cohort, n)
		for i, s := range steps {
			cohorts[i] = Cohort{From: m.Time(s.Start), To: m.Time(s.End), Returned: make([]int, n-i), Partial: s.PartlyExpired || steps[n-1].Running}
		}

		sources, returnsAt := stepSources(q.Event, steps, span), 0
		if q.ReturnEvent != q.Event {
			sources, returnsAt = append(sources, stepSources(q.ReturnEvent, steps, span)...), len(sources)
		}
		if q.OnlyNew {
			oldest := m.Oldest(calendar.Day, m.now).Start
			sources = append(sources, source{q.Event, m.Cover(calendar.Span{Start: oldest, End: max(oldest, span.Start)}, m.now)})
		}
		coverage, err := e.walkAll(ctx, m, span, sources, func(each []parts) {
			users := unions(each)
			members := users[:n]
			if q.OnlyNew {
				members = newcomers(members, users[len(users)-1])
			}
			tally(cohorts, members, users[returnsAt:returnsAt+n])
		})
		return Retention{cohorts, coverage}, err
	})
}

// newcomers returns, of each step's users, those who are in no earlier step nor in before.
func newcomers(steps []*roaring.Bitmap, before *roaring.Bitmap) []*roaring.Bitmap {
	seen, fresh := before.Clone(), make([]*roaring.Bitmap, len(steps))
	for i, users := range steps {
		fresh[i] = roaring.AndNot(users, seen)
		seen.Or(fresh[i])
	}
	return fresh
}

// tally adds one page to the table.
func tally(cohorts []Cohort, members, returns []*roaring.Bitmap) {
	for i, users := range members {
		if users.IsEmpty() {
			continue
		}
		cohorts[i].Size += int(users.GetCardinality())
		for k, returned := range returns[i:] {
			cohorts[i].Returned[k] += int(users.AndCardinality(returned))
		}
	}
}
