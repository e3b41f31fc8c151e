package main

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
)

// model is the plain map that a history's answers are checked against. It has,
// for each profile, the times of its marks in Unix nanoseconds, in ascending order.
type model [][]int64

func (m model) add(profiles []uint32, at time.Time) {
	for _, profile := range profiles {
		m[profile] = append(m[profile], at.UnixNano())
	}
}

// latest returns the time of a profile's last mark from one time up to another, or 0.
func (m model) latest(profile uint32, from, to int64) int64 {
	for _, at := range slices.Backward(m[profile]) {
		if at < from {
			break
		}
		if at < to {
			return at
		}
	}
	return 0
}

// days cuts the marks from one midnight up to a time into so many days.
func (m model) days(from, to time.Time, count int) testkit.Steps {
	steps := testkit.Steps{Active: map[string][]int{}}
	for n := range count + 1 {
		steps.Edges = append(steps.Edges, from.AddDate(0, 0, n))
	}
	start, end := from.UnixNano(), to.UnixNano()
	for profile, marks := range m {
		var active []int
		for _, at := range marks {
			if start <= at && at < end {
				active = append(active, int((at-start)/int64(oneDay)))
			}
		}
		if active != nil {
			steps.Active[strconv.Itoa(profile)] = slices.Compact(active)
		}
	}
	return steps
}

// population says which profiles may come on which day. A fifth never come, and a quarter are regulars.
// The others stay for a while, each in their turn, so that two fifths of all have lapsed by the last day.
type population struct {
	strangers, regulars, passing []uint32
	// staying is how many of the passing ones may come on any one day.
	staying int
}

func newPopulation(profiles int) population {
	all := distinctIDs(profiles, profiles)
	strangers, regulars := profiles/5, (profiles+3)/4
	return population{
		strangers: all[:strangers],
		regulars:  all[strangers : strangers+regulars],
		passing:   all[strangers+regulars:],
		staying:   profiles * 15 / 100,
	}
}

// on returns those who may come on a day, which is given as a share of the history from 0 to 1.
func (p population) on(day float64) []uint32 {
	first := int(day * float64(len(p.passing)-p.staying))
	return slices.Concat(p.regulars, p.passing[first:first+p.staying])
}

// sample returns so many distinct profiles of a list, or all of them if it is shorter.
func sample(profiles []uint32, count int, random *rand.Rand) []uint32 {
	places := ascendingIDs(min(count, len(profiles)), len(profiles), random)
	return mapSlice(places, func(place uint32) uint32 { return profiles[place] })
}

// tenantOf makes a few tenants large and most of them small.
func tenantOf(profile uint32, tenants int) int {
	share := float64(scramble(uint64(profile)<<32)>>11) / (1 << 53)
	return int(share * share * float64(tenants))
}
