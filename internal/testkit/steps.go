package testkit

import (
	"slices"
	"time"
)

// Steps is a [Model] cut into consecutive stretches of time, such as days. It
// works out engagement user by user. Each method returns a figure for every
// step, and a test that asks about fewer cuts those out.
type Steps struct {
	// Edges has the start of each step, and then the end of the last.
	Edges []time.Time
	// Active has each user's steps, in ascending order.
	Active map[string][]int
}

// Steps cuts a selector's marks at the edges, and leaves out those beyond them.
func (m *Model) Steps(selector string, edges []time.Time) Steps {
	s := Steps{Edges: edges, Active: map[string][]int{}}
	for step := range s.Len() {
		for id := range m.LastSeen(selector, edges[step], edges[step+1]) {
			s.Active[id] = append(s.Active[id], step)
		}
	}
	return s
}

// Edges returns those of each "day", "week" or "month" of a zone, from the
// one with the model's first mark through the one with its last.
func (m *Model) Edges(unit string, zone *time.Location) []time.Time {
	marks := m.Marks("*", time.Time{}, Forever)
	byTime := func(a, b Mark) int { return a.Minute.Compare(b.Minute) }
	first, last := slices.MinFunc(marks, byTime).Minute.In(zone), slices.MaxFunc(marks, byTime).Minute

	year, month, day := first.Date()
	months, days := 0, 1
	switch unit {
	case "week":
		daysSinceMonday := (int(first.Weekday()) + 6) % 7
		day -= daysSinceMonday
		days = 7
	case "month":
		day = 1
		months, days = 1, 0
	}
	var edges []time.Time
	for n := 0; n == 0 || !edges[n-1].After(last); n++ {
		edges = append(edges, time.Date(year, month+time.Month(n*months), day+n*days, 0, 0, 0, 0, zone))
	}
	return edges
}

// Len returns the number of steps.
func (s Steps) Len() int { return len(s.Edges) - 1 }

// Since returns a user's steps from a given one on.
func (s Steps) Since(first int, id string) []int {
	skipped, _ := slices.BinarySearch(s.Active[id], first)
	return s.Active[id][skipped:]
}

// Rolling returns, for each step, how many users it has together with the width-1 steps before it.
func (s Steps) Rolling(width int) []int {
	counts := make([]int, s.Len())
	for _, steps := range s.Active {
		next := 0 // the first step that does not count this user yet
		for _, step := range steps {
			for next = max(next, step); next < min(step+width, len(counts)); next++ {
				counts[next]++
			}
		}
	}
	return counts
}

// Frequency returns, at n-1, how many users were active in exactly n of the steps from a given one on.
func (s Steps) Frequency(first int) []int {
	counts := make([]int, s.Len()-first)
	for id := range s.Active {
		if n := len(s.Since(first, id)); n > 0 {
			counts[n-1]++
		}
	}
	return counts
}

// Lifecycle counts the users of one step by their past. The dormant ones were active in the step before only.
type Lifecycle struct{ New, Returning, Resurrected, Dormant int }

// Lifecycles returns that of each step.
func (s Steps) Lifecycles() []Lifecycle {
	counts := make([]Lifecycle, s.Len())
	for _, steps := range s.Active {
		for n, step := range steps {
			switch {
			case n == 0:
				counts[step].New++
			case steps[n-1] == step-1:
				counts[step].Returning++
			default:
				counts[step].Resurrected++
			}
			if step+1 < len(counts) && !slices.Contains(steps, step+1) {
				counts[step+1].Dormant++
			}
		}
	}
	return counts
}

// Retention returns, at [i][k], how many users of step i were active k steps later. With onlyNew,
// a user belongs to their first step alone. With onOrAfter, any later step counts too.
func (s Steps) Retention(onlyNew, onOrAfter bool) [][]int {
	table := make([][]int, s.Len())
	for cohort := range table {
		table[cohort] = make([]int, s.Len()-cohort)
	}
	for _, steps := range s.Active {
		cohorts := steps
		if onlyNew {
			cohorts = steps[:1]
		}
		for n, cohort := range cohorts {
			if onOrAfter {
				for k := range steps[len(steps)-1] - cohort + 1 {
					table[cohort][k]++
				}
				continue
			}
			for _, later := range steps[n:] {
				table[cohort][later-cohort]++
			}
		}
	}
	return table
}
