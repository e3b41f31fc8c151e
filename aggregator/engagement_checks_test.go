package aggregator_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// engagement compares a process's engagement with a model's, for a window from one step through the last.
type engagement struct {
	t     *testing.T
	agg   *rig.Process
	step  aggregator.Step
	want  testkit.Steps
	first int // the window's first step
}

func engagementOf(t *testing.T, agg *rig.Process, model *testkit.Model, zone *time.Location, step aggregator.Step) engagement {
	return engagement{t: t, agg: agg, step: step, want: model.Steps(aggregator.DefaultEvent, model.Edges(string(step), zone))}
}

func (p engagement) between(first, end int) aggregator.Window {
	return aggregator.Between(p.want.Edges[first], p.want.Edges[end])
}

func (p engagement) window() aggregator.Window { return p.between(p.first, p.want.Len()) }

func (p engagement) wantCells(what string, have, want []int) {
	p.t.Helper()
	if !slices.Equal(have, want) {
		p.t.Fatalf("by %s from %v, %s = %v, want %v", p.step, p.want.Edges[p.first], what, have, want)
	}
}

func (p engagement) checkAll() {
	p.t.Helper()
	p.checkFrequency()
	p.checkLifecycle()
	for _, width := range []int{2, 7, 28} {
		p.checkRolling(width)
	}
	for _, onlyNew := range []bool{false, true} {
		p.checkRetention(onlyNew, false)
		p.checkRetention(onlyNew, true)
	}
}

func (p engagement) checkFrequency() {
	p.t.Helper()
	want := p.want.Frequency(p.first)
	p.wantCells("the frequency", testkit.Get(p.agg.Frequency(ctx, p.window(), p.step))(p.t).Users, want)
	enough := 0
	for k, users := range slices.Backward(want) {
		enough += users
		if k < 5 || k == len(want)-1 {
			listing := testkit.Get(p.agg.List(ctx, p.window().AtLeast(k+1, p.step), aggregator.Paging{Limit: 1}))(p.t)
			p.wantCells("the users of at least some steps", []int{k + 1, listing.Count}, []int{k + 1, enough})
		}
	}
	p.wantCells("the frequency's sum", []int{enough}, []int{testkit.Get(p.agg.Count(ctx, p.window()))(p.t).Users})
}

func (p engagement) checkLifecycle() {
	p.t.Helper()
	want := p.want.Lifecycles()
	points, series := testkit.Get(p.agg.Lifecycle(ctx, p.window(), p.step))(p.t).Points, testkit.Get(p.agg.Series(ctx, p.window(), p.step))(p.t).Points
	p.wantCells("the number of points", []int{len(points)}, []int{p.want.Len() - p.first})
	for i, point := range points {
		have := testkit.Lifecycle{New: point.New, Returning: point.Returning, Resurrected: point.Resurrected, Dormant: point.Dormant}
		if have != want[p.first+i] {
			p.t.Fatalf("the lifecycle of the %s from %v is %+v, want %+v", p.step, point.From, have, want[p.first+i])
		}
		p.wantCells("the sum of its users", []int{point.New + point.Returning + point.Resurrected}, []int{series[i].Users})
	}
}

func (p engagement) checkRolling(width int) {
	p.t.Helper()
	want := p.want.Rolling(width)
	var have []int
	for _, point := range testkit.Get(p.agg.RollingSeries(ctx, p.window(), p.step, width))(p.t).Points {
		have = append(have, point.Users)
	}
	p.wantCells("a rolling series", have, want[p.first:])
}

func (p engagement) retention(onlyNew, onOrAfter bool) []aggregator.Cohort {
	p.t.Helper()
	tabulate := p.agg.Retention
	if onOrAfter {
		tabulate = p.agg.RetentionOnOrAfter
	}
	return testkit.Get(tabulate(ctx, p.window(), aggregator.RetentionOptions{Step: p.step, OnlyNew: onlyNew}))(p.t).Cohorts
}

func (p engagement) checkRetention(onlyNew, onOrAfter bool) {
	p.t.Helper()
	want := p.want.Retention(onlyNew, onOrAfter)
	cohorts := p.retention(onlyNew, onOrAfter)
	p.wantCells("the number of cohorts", []int{len(cohorts)}, []int{p.want.Len() - p.first})
	for i, cohort := range cohorts {
		row := want[p.first+i]
		p.wantCells("the cohort of "+cohort.From.String(), append([]int{cohort.Size}, cohort.Returned...), append([]int{row[0]}, row...))
	}
}

// checkActivity asks about the most active users and some others. The window must be over.
func (p engagement) checkActivity() {
	p.t.Helper()
	ids := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(p.want.Active))), func(a, b string) int { return len(p.want.Active[b]) - len(p.want.Active[a]) })
	for _, id := range slices.Concat(ids[:10], ids[len(ids)/2:][:10], []string{"a stranger"}) {
		var starts []time.Time
		runs := map[int]int{} // by the step that ends them
		longest := 0
		for _, step := range p.want.Since(p.first, id) {
			starts, runs[step] = append(starts, p.want.Edges[step]), runs[step-1]+1
			longest = max(longest, runs[step])
		}
		activity := testkit.Get(p.agg.Activity(ctx, p.window(), p.step, id))(p.t)
		if !slices.EqualFunc(activity.Active, starts, time.Time.Equal) {
			p.t.Fatalf("%s was active at %v, want %v", id, activity.Active, starts)
		}
		p.wantCells("the streaks of "+id, []int{activity.Streak, activity.LongestStreak}, []int{runs[p.want.Len()-1], longest})
		// A run of n steps reaches the first one if it ends in the nth.
		reachesFirst := func(steps int) bool { return steps > 0 && runs[p.first+steps-1] == steps }
		if activity.StreakPartial != (activity.Streak == p.want.Len()-p.first) || activity.LongestStreakPartial != reachesFirst(longest) {
			p.t.Fatalf("the streaks of %s are wrongly partial or whole: %+v", id, activity)
		}
	}
}
