package main

import "math/bits"

// cohortKind is spelled as in the HTTP API.
type cohortKind string

const (
	activeCohorts cohortKind = "active"
	newCohorts    cohortKind = "new"
)

// exactRetention returns for each day how many of its cohort were active on it
// and on each later day. It takes 64 users at a time through all the days, so
// that it works in the processor's cache.
func exactRetention(days []exactSet, kind cohortKind) [][]int {
	rows, words := make([][]int, len(days)), 0
	for i, day := range days {
		rows[i] = make([]int, len(days)-i)
		words = max(words, (len(day.bitmap)+7)/8)
	}
	active := make([]uint64, len(days))
	for word := range words {
		for i := range days {
			active[i] = days[i].word(word)
		}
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
	}
	return rows
}
