package aggregator_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// plainSteps works out engagement from a plain map, for a window from one step of a log through its last.
type plainSteps struct {
	t     *testing.T
	agg   *aggregator.Aggregator
	step  aggregator.Step
	edges []time.Time      // of all the log's steps
	users map[string][]int // the steps of each, ascending
	first int              // of the window
}

func plainStepsOf(t *testing.T, agg *aggregator.Aggregator, rows []logRow, location *time.Location, step aggregator.Step) plainSteps {
	t.Helper()
	p, periods := plainSteps{t: t, agg: agg, step: step, users: map[string][]int{}}, periodsOf(rows, location, step)
	dates := keysOf(periods)
	length := map[aggregator.Step]struct{ months, days int }{aggregator.Day: {0, 1}, aggregator.Week: {0, 7}, aggregator.Month: {1, 0}}[step]
	edge := got(time.ParseInLocation(time.DateOnly, dates[0], location))(t)
	for ; edge.Format(time.DateOnly) <= dates[len(dates)-1]; edge = edge.AddDate(0, length.months, length.days) {
		for id := range periods[edge.Format(time.DateOnly)] {
			p.users[id] = append(p.users[id], len(p.edges))
		}
		p.edges = append(p.edges, edge)
	}
	p.edges = append(p.edges, edge)
	return p
}

func (p plainSteps) end() int { return len(p.edges) - 1 }

func (p plainSteps) between(first, end int) aggregator.Window {
	return aggregator.Between(p.edges[first], p.edges[end])
}

func (p plainSteps) window() aggregator.Window { return p.between(p.first, p.end()) }

// inWindow leaves out a user's steps before the window.
func (p plainSteps) inWindow(steps []int) []int {
	first, _ := slices.BinarySearch(steps, p.first)
	return steps[first:]
}

func (p plainSteps) wantCells(what string, have, want []int) {
	p.t.Helper()
	if !slices.Equal(have, want) {
		p.t.Fatalf("by %s from %v, %s = %v, want %v", p.step, p.edges[p.first], what, have, want)
	}
}

func (p plainSteps) checkAll() {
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

func (p plainSteps) checkFrequency() {
	p.t.Helper()
	want := make([]int, p.end()-p.first)
	for _, steps := range p.users {
		if n := len(p.inWindow(steps)); n > 0 {
			want[n-1]++
		}
	}
	p.wantCells("the frequency", got(p.agg.Frequency(ctx, p.window(), p.step))(p.t).Users, want)
	enough := 0
	for k, users := range slices.Backward(want) {
		if enough += users; k < 5 || k == len(want)-1 {
			listing := got(p.agg.List(ctx, p.window().AtLeast(k+1, p.step), aggregator.Paging{Limit: 1}))(p.t)
			p.wantCells("the users of at least some steps", []int{k + 1, listing.Count}, []int{k + 1, enough})
		}
	}
	p.wantCells("the frequency's sum", []int{enough}, []int{got(p.agg.Count(ctx, p.window()))(p.t).Users})
}

func (p plainSteps) checkLifecycle() {
	p.t.Helper()
	const isNew, returning, resurrected, dormant = 0, 1, 2, 3
	want := make([][4]int, p.end()+1)
	for _, steps := range p.users {
		for n, step := range steps {
			switch {
			case n == 0:
				want[step][isNew]++
			case steps[n-1] == step-1:
				want[step][returning]++
			default:
				want[step][resurrected]++
			}
			if !slices.Contains(steps, step+1) {
				want[step+1][dormant]++
			}
		}
	}
	points, series := got(p.agg.Lifecycle(ctx, p.window(), p.step))(p.t).Points, got(p.agg.Series(ctx, p.window(), p.step))(p.t).Points
	p.wantCells("the number of points", []int{len(points)}, []int{p.end() - p.first})
	for i, point := range points {
		p.wantCells("the lifecycle at "+point.From.String(), []int{point.New, point.Returning, point.Resurrected, point.Dormant}, want[p.first+i][:])
		p.wantCells("the sum of its users", []int{point.New + point.Returning + point.Resurrected}, []int{series[i].Users})
	}
}

func (p plainSteps) checkRolling(width int) {
	p.t.Helper()
	want := make([]int, p.end())
	for _, steps := range p.users {
		counted := 0 // the steps before this one have the user
		for _, step := range steps {
			for counted = max(counted, step); counted < min(step+width, len(want)); counted++ {
				want[counted]++
			}
		}
	}
	var have []int
	for _, point := range got(p.agg.RollingSeries(ctx, p.window(), p.step, width))(p.t).Points {
		have = append(have, point.Users)
	}
	p.wantCells("a rolling series", have, want[p.first:])
}

func (p plainSteps) retention(onlyNew, onOrAfter bool) []aggregator.Cohort {
	p.t.Helper()
	tabulate := p.agg.Retention
	if onOrAfter {
		tabulate = p.agg.RetentionOnOrAfter
	}
	return got(tabulate(ctx, p.window(), aggregator.RetentionOptions{Step: p.step, OnlyNew: onlyNew}))(p.t).Cohorts
}

func (p plainSteps) checkRetention(onlyNew, onOrAfter bool) {
	p.t.Helper()
	want := make([][]int, p.end())
	for i := range want {
		want[i] = make([]int, p.end()-i)
	}
	for _, steps := range p.users {
		for n, cohort := range steps {
			if onlyNew && n > 0 {
				break
			}
			for k := 0; onOrAfter && cohort+k <= steps[len(steps)-1]; k++ {
				want[cohort][k]++
			}
			for k := n; !onOrAfter && k < len(steps); k++ {
				want[cohort][steps[k]-cohort]++
			}
		}
	}
	cohorts := p.retention(onlyNew, onOrAfter)
	p.wantCells("the number of cohorts", []int{len(cohorts)}, []int{p.end() - p.first})
	for i, cohort := range cohorts {
		row := want[p.first+i]
		p.wantCells("the cohort of "+cohort.From.String(), append([]int{cohort.Size}, cohort.Returned...), append([]int{row[0]}, row...))
	}
}

// checkActivity asks about the most active users and some others. The window must be over.
func (p plainSteps) checkActivity() {
	p.t.Helper()
	ids := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(p.users))), func(a, b string) int { return len(p.users[b]) - len(p.users[a]) })
	for _, id := range slices.Concat(ids[:10], ids[len(ids)/2:][:10], []string{"a stranger"}) {
		var starts []time.Time
		runs := map[int]int{} // by the step that ends them
		longest := 0
		for _, step := range p.inWindow(p.users[id]) {
			starts, runs[step] = append(starts, p.edges[step]), runs[step-1]+1
			longest = max(longest, runs[step])
		}
		activity := got(p.agg.Activity(ctx, p.window(), p.step, id))(p.t)
		if !slices.EqualFunc(activity.Active, starts, time.Time.Equal) {
			p.t.Fatalf("%s was active at %v, want %v", id, activity.Active, starts)
		}
		p.wantCells("the streaks of "+id, []int{activity.Streak, activity.LongestStreak}, []int{runs[p.end()-1], longest})
		// A run of n steps reaches the first one if it ends in the nth.
		reachesFirst := func(steps int) bool { return steps > 0 && runs[p.first+steps-1] == steps }
		if activity.StreakPartial != (activity.Streak == p.end()-p.first) || activity.LongestStreakPartial != reachesFirst(longest) {
			p.t.Fatalf("the streaks of %s are wrongly partial or whole: %+v", id, activity)
		}
	}
}
