package main

import "math/bits"

// cohortKind is spelled as in the HTTP API.
type cohortKind string

const (
	activeCohorts cohortKind = "active"
	newCohorts    cohortKind = "new"
)

// exactRetention returns for each day how many of its cohort were active on it
// and on each later day.
func exactRetention(days []exactSet, kind cohortKind) [][]int {
	rows := make([][]int, len(days))
	for i := range days {
		rows[i] = make([]int, len(days)-i)
	}
	eachWord(days, func(active []uint64) {
		var seen uint64
		for i, cohort := range active {
			if kind == newCohorts {
				cohort &^= seen
				seen |= cohort
			}
			if cohort == 0 {
				continue
			}
			row := rows[i]
			for k, later := range active[i:] {
				row[k] += bits.OnesCount64(cohort & later)
			}
		}
	})
	return rows
}
