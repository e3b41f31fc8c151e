package main

import (
	"context"
	"fmt"
)

// aboutLinear is how many times as long a step of a long series may take as one of a short series.
const aboutLinear = 1.25

// steppedQuery is a question about an archive's oldest days, so that it reads just as many days as it has steps.
type steppedQuery struct {
	engagementQuestion
	steps int
	like  *steppedQuery // whose time per step it should match, if any

	want []int
	took timing
	used usage
}

func (q *steppedQuery) String() string { return fmt.Sprintf("%s, %d steps", q.title, q.steps) }

func (q *steppedQuery) perStep() float64 { return median(q.took.latencies) / float64(q.steps) }

func (a *archive) steppedQueries() (queries []*steppedQuery) {
	add := func(q engagementQuestion, steps int, like *steppedQuery) *steppedQuery {
		queries = append(queries, &steppedQuery{engagementQuestion: q, steps: steps, like: like, want: q.exact()})
		return queries[len(queries)-1]
	}
	longest := len(a.days) * 9 / 10
	rolling := func(first, end int) engagementQuestion { return a.rolling(first, end, rollingDays) }
	for _, question := range []func(first, end int) engagementQuestion{rolling, a.frequency, a.lifecycle} {
		var shorter *steppedQuery
		for _, steps := range []int{longest / 12, longest / 3, longest} {
			shorter = add(question(0, steps), steps, shorter)
		}
	}
	const week, quarter = 7, 90
	narrow := add(a.rolling(0, longest, week), longest, nil)
	add(a.rolling(0, longest, quarter), longest, narrow)
	return queries
}

// measureSteps times first queries, which no memo can answer. They take turns, so that a slow spell slows them all.
func (a *archive) measureSteps(ctx context.Context, results *report) error {
	queries := a.steppedQueries()
	for round := range coldProcesses {
		a.rig.progress("timing first queries, round %d of %d", round+1, coldProcesses)
		for _, q := range queries {
			took, used, err := a.coldAnswers(ctx, 1, q.engagementQuestion, q.want)
			if err != nil {
				return err
			}
			q.took.add(took)
			q.used = q.used.plus(used)
		}
	}
	figures := results.table("First queries over the oldest days", column{"median", inSeconds}, column{"per step", inSeconds}, column{"read", inBytes})
	for _, q := range queries {
		figures.add(q.String(), median(q.took.latencies), q.perStep(), q.used.per(coldProcesses).bytes)
		if q.like != nil {
			results.atMost(fmt.Sprintf("time per step: %v / %v", q, q.like), q.perStep()/q.like.perStep(), aboutLinear)
		}
	}
	return nil
}
