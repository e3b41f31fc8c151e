package aggregator

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Step is a unit of the calendar in the namespace's zone.
type Step string

// The steps. A day has 23 to 25 hours where clocks change, and a week is an ISO week.
const (
	Minute Step = "minute"
	Hour   Step = "hour"
	Day    Step = "day"
	Week   Step = "week"
	Month  Step = "month"
)

func (s Step) parse(finest calendar.Tier) (calendar.Step, error) {
	return calendar.ParseStep(string(cmp.Or(s, Day)), finest)
}

// askByStep is ask for a query that takes a step no finer than a tier.
func askByStep[T any](a *Aggregator, step Step, finest calendar.Tier, run func(calendar.Step) (T, error)) (T, error) {
	return ask(a, func() (result T, err error) {
		parsed, err := step.parse(finest)
		if err != nil {
			return result, err
		}
		return run(parsed)
	})
}

// Series is a count for each step of a window.
type Series struct {
	// Points are oldest first. Empty steps are included, and future ones are not.
	Points []Point `json:"points"`
	Coverage
}

// Point is the number of distinct users in one step.
type Point struct {
	// From is the start of the step.
	From time.Time `json:"from"`
	// To is the end of the step, and is exclusive.
	To time.Time `json:"to"`
	// Users counts each user once.
	Users int `json:"count"`
	// Partial says that the step is still running or has partly expired.
	Partial bool `json:"partial"`
}

// Series counts users step by step: with Day, Week or Month it gives DAU, WAU
// or MAU. The window is widened to whole steps. The zero Window is the last
// 120 minutes, 24 hours, 30 days, 12 weeks or 12 months, as far as they are
// kept; the zero Step is Day.
//
// It fails with ErrBadWindow if the step is finer than what is kept for the
// window, and with ErrLimitExceeded past 20,000 points.
func (e *Event) Series(ctx context.Context, window Window, step Step) (Series, error) {
	return e.RollingSeries(ctx, window, step, 1)
}

// RollingSeries is [Event.Series], but each point counts the users of so many steps,
// ending with its own: 28 days give a monthly figure for each day. A point is also
// Partial where those reach before what is kept. Past 20,000 steps it fails with ErrLimitExceeded.
func (e *Event) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	return askByStep(e.agg, step, calendar.Minute, func(step calendar.Step) (Series, error) {
		found, err := e.agg.engine.RollingSeries(ctx, e.term(window), step, steps)
		points := make([]Point, len(found.Points))
		for i, point := range found.Points {
			points[i] = Point(point)
		}
		return Series{points, coverageOf(found.Coverage)}, err
	})
}

// Sighting is when a user was last active.
type Sighting struct {
	// At is the start of the newest minute, hour or day that holds the user.
	At time.Time `json:"at"`
	// Precision is the finest of Minute, Hour and Day that is still kept there.
	Precision Step `json:"precision"`
}

// Sightings says when some users were last active.
type Sightings struct {
	// Seen has an entry, by ID, for each user who was active in the window.
	Seen map[string]Sighting `json:"last_seen"`
	Coverage
}

// LastSeen returns when each of the users, one or thousands, was last active
// within the window. The zero Window is all that is kept.
func (e *Event) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return ask(e.agg, func() (Sightings, error) {
		if err := checkIDs(ids); err != nil {
			return Sightings{}, err
		}
		found, err := e.agg.engine.LastSeen(ctx, e.term(window), ids)
		sightings := Sightings{Seen: make(map[string]Sighting, len(found.Seen)), Coverage: coverageOf(found.Coverage)}
		for id, sighting := range found.Seen {
			sightings.Seen[id] = Sighting{sighting.At, Step(sighting.Tier.String())}
		}
		return sightings, err
	})
}

// RetentionOptions says how a retention table is formed. The zero value is
// daily cohorts of all active users, who return by the same event.
type RetentionOptions struct {
	// Step is Day, Week or Month.
	Step Step
	// OnlyNew leaves out users who were seen earlier in what is kept.
	OnlyNew bool
	// ReturnEvent is the event or pattern that counts as a return, if it is another one.
	ReturnEvent string
}

// Retention is a table of how many of each step's users came back in later steps.
type Retention struct {
	// Cohorts has one for each step of the window, oldest first.
	Cohorts []Cohort `json:"cohorts"`
	Coverage
}

// Cohort is the users of one step, and how many of them came back.
type Cohort struct {
	// From is the start of the step.
	From time.Time `json:"from"`
	// To is the end of the step, and is exclusive.
	To time.Time `json:"to"`
	// Size is the number of users in the cohort.
	Size int `json:"size"`
	// Returned has, at k, how many of them were active k steps later, up to the
	// window's end. Steps that have not begun are absent, not zero.
	Returned []int `json:"returned"`
	// Partial says that the last cell is still running, or that the cohort has partly expired.
	Partial bool `json:"partial"`
}

// Retention returns how many of each step's users came back in later steps.
// The window is as for [Event.Series]. Past 450 cohorts, about 100,000 cells,
// it fails with ErrLimitExceeded.
func (e *Event) Retention(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return e.retention(ctx, window, options, false)
}

// RetentionOnOrAfter is [Event.Retention], but Returned[k] counts the users who
// came back in any step from k later through the window's last.
func (e *Event) RetentionOnOrAfter(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return e.retention(ctx, window, options, true)
}

func (e *Event) retention(ctx context.Context, window Window, options RetentionOptions, onOrAfter bool) (Retention, error) {
	return ask(e.agg, func() (Retention, error) {
		returnEvent := cmp.Or(options.ReturnEvent, e.name)
		step, err := options.Step.parse(calendar.Day)
		if err = cmp.Or(err, ident.CheckSelector(returnEvent)); err != nil {
			return Retention{}, err
		}
		found, err := e.agg.engine.Retention(ctx, query.RetentionQuestion{
			Term: e.term(window), Step: step, OnlyNew: options.OnlyNew, ReturnEvent: returnEvent, OnOrAfter: onOrAfter,
		})
		cohorts := make([]Cohort, len(found.Cohorts))
		for i, cohort := range found.Cohorts {
			cohorts[i] = Cohort(cohort)
		}
		return Retention{cohorts, coverageOf(found.Coverage)}, err
	})
}

// Curve returns, for each k, the share from 0 to 1 of users who returned k
// steps later, over all cohorts that reach that far. Cohorts weigh by their
// size, so an empty one does not lower it. A step that is still running is left
// out, since its users have not all had the time to return.
func (r Retention) Curve() []float64 {
	unfinished := 0 // cells at the end of each cohort
	if n := len(r.Cohorts); n > 0 && r.Cohorts[n-1].Partial {
		unfinished = 1
	}
	var curve []float64
	for k := 0; ; k++ {
		returned, size := 0, 0
		for _, cohort := range r.Cohorts {
			if k < len(cohort.Returned)-unfinished {
				returned, size = returned+cohort.Returned[k], size+cohort.Size
			}
		}
		if size == 0 {
			return curve
		}
		curve = append(curve, float64(returned)/float64(size))
	}
}

// Series is [Event.Series] for the default event.
func (a *Aggregator) Series(ctx context.Context, window Window, step Step) (Series, error) {
	return a.active.Series(ctx, window, step)
}

// RollingSeries is [Event.RollingSeries] for the default event.
func (a *Aggregator) RollingSeries(ctx context.Context, window Window, step Step, steps int) (Series, error) {
	return a.active.RollingSeries(ctx, window, step, steps)
}

// LastSeen is [Event.LastSeen] for the default event.
func (a *Aggregator) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return a.active.LastSeen(ctx, window, ids)
}

// Retention is [Event.Retention] for the default event.
func (a *Aggregator) Retention(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return a.active.Retention(ctx, window, options)
}

// RetentionOnOrAfter is [Event.RetentionOnOrAfter] for the default event.
func (a *Aggregator) RetentionOnOrAfter(ctx context.Context, window Window, options RetentionOptions) (Retention, error) {
	return a.active.RetentionOnOrAfter(ctx, window, options)
}
