package query

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// maxActivitySteps covers every day of the longest retention.
const maxActivitySteps = 40_000

// Activity is the starts of the steps that hold one user, oldest first.
type Activity struct {
	Active                []time.Time
	Streak, LongestStreak int
	// StreakPartial and LongestStreakPartial say that the run may have begun earlier.
	StreakPartial, LongestStreakPartial bool
	Coverage
}

// Activity looks for a valid ID in each step of a term, by default in all that are kept.
func (e *Engine) Activity(ctx context.Context, term Term, step calendar.Step, id string) (Activity, error) {
	return Run(ctx, e, func(m Attempt) (Activity, error) {
		allKept := calendar.Between(m.Time(m.Oldest(step.Tier, m.now).Start), time.Time{})
		s, err := m.stepping(cmp.Or(term.Window, allKept), step, maxActivitySteps)
		if err != nil {
			return Activity{}, err
		}
		sources := stepSources(term.Event, s.steps, s.span)
		r, err := e.read(ctx, m, sources, OnlyIDs([]string{id}))
		if err != nil {
			return Activity{}, err
		}
		isActive := make([]bool, len(sources))
		err = r.walk(ctx, sources, r.pages(sources), func(_ bitpage.Page, step int, users bitpage.Parts) error {
			isActive[step] = bitpage.UnionSize(users) > 0
			return nil
		})
		a := m.activity(s.steps, isActive)
		a.Coverage, err = r.coverage(ctx, s.span, err)
		return a, err
	})
}

func (m Attempt) activity(steps []calendar.Point, isActive []bool) Activity {
	var a Activity
	for i, step := range steps {
		if !isActive[i] {
			if !step.Running { // or else the user may still come
				a.Streak, a.StreakPartial = 0, false
			}
			continue
		}
		a.Active = append(a.Active, m.Time(step.Start))
		if a.Streak == 0 {
			// After a raise of the retention, what is known begins later than the window does.
			a.StreakPartial = i == 0 || steps[i-1].PartlyExpired
		}
		a.Streak++
		if a.Streak > a.LongestStreak {
			a.LongestStreak, a.LongestStreakPartial = a.Streak, a.StreakPartial
		}
	}
	return a
}
