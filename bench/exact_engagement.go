package main

import "math/bits"

// eachWord takes 64 users at a time through all the days, so that it works in the processor's cache.
func eachWord(days []exactSet, visit func(active []uint64)) {
	words := 0
	for _, day := range days {
		words = max(words, (len(day.bitmap)+7)/8)
	}
	active := make([]uint64, len(days))
	for word := range words {
		for i := range days {
			active[i] = days[i].word(word)
		}
		visit(active)
	}
}

func anyOf(words []uint64) (union uint64) {
	for _, word := range words {
		union |= word
	}
	return union
}

// exactFrequency returns how many users were active on exactly 1, 2, ... of the days.
func exactFrequency(days []exactSet) []int {
	users := make([]int, len(days)+1)
	eachWord(days, func(active []uint64) {
		var times [64]int
		for _, day := range active {
			for ; day != 0; day &= day - 1 {
				times[bits.TrailingZeros64(day)]++
			}
		}
		for _, n := range times {
			users[n]++
		}
	})
	return users[1:]
}

func exactAtLeast(days []exactSet, fewest int) []int {
	total := 0
	for _, users := range exactFrequency(days)[fewest-1:] {
		total += users
	}
	return []int{total}
}

// exactRolling returns, for each day from first on, the users of the width days that end with it.
func exactRolling(days []exactSet, first, width int) []int {
	users := make([]int, len(days)-first)
	eachWord(days, func(active []uint64) {
		for day := first; day < len(days); day++ {
			users[day-first] += bits.OnesCount64(anyOf(active[max(0, day+1-width) : day+1]))
		}
	})
	return users
}

// exactLifecycle returns the new, returning, resurrected and dormant users of each day from first on.
func exactLifecycle(days []exactSet, first int) []int {
	cells := make([]int, 4*(len(days)-first))
	eachWord(days, func(active []uint64) {
		var seen, before uint64
		for day, now := range active {
			if day >= first {
				for kind, users := range [...]uint64{now &^ seen, now & before, now & seen &^ before, before &^ now} {
					cells[4*(day-first)+kind] += bits.OnesCount64(users)
				}
			}
			seen, before = seen|now, now
		}
	})
	return cells
}

// exactOnOrAfter returns, for each day and each one from it on, how many of the former's users were active on the latter or later.
func exactOnOrAfter(days []exactSet) []int {
	cells, since := make([]int, len(days)*(len(days)+1)/2), make([]uint64, len(days))
	eachWord(days, func(active []uint64) {
		for day := range active {
			since[day] = anyOf(active[day:])
		}
		cell := 0
		for day, cohort := range active {
			for _, later := range since[day:] {
				cells[cell] += bits.OnesCount64(cohort & later)
				cell++
			}
		}
	})
	return cells
}

// withStreaks appends the current and the longest streak to a calendar of ones and zeros, whose last day is still running.
func withStreaks(calendar []int) []int {
	var streak, untilYesterday, longest int
	for _, active := range calendar {
		untilYesterday, streak = streak, active*(streak+1)
		longest = max(longest, streak)
	}
	return append(calendar, max(streak, untilYesterday), longest)
}

func exactActivity(days []exactSet, id uint32) []int {
	calendar := make([]int, len(days))
	for i := range days {
		if days[i].has(id) {
			calendar[i] = 1
		}
	}
	return withStreaks(calendar)
}
