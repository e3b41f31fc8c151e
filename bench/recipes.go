package main

import (
	"fmt"
	"math/bits"
	"slices"
)

// recipe works out an answer from a bitmap per day, in one request to a peer.
// The same recipe runs as BITOP and as ClickHouse's bitmap functions.
type recipe struct {
	steps []recipeStep
	cells func(counts []int) []int // nil if the counts are the cells
}

// recipeStep combines bitmaps into one. Without into, it counts the users who are in all its sources, of which it has one or two.
type recipeStep struct {
	operator, into string
	sources        []string
}

// seenBefore is the stored union of the days before the window, which saves a lifecycle from reading them.
const seenBefore = "seen"

func dayName(day int) string { return fmt.Sprint("day", day) }

func dayNames(first, end int) (names []string) {
	for day := first; day < end; day++ {
		names = append(names, dayName(day))
	}
	return names
}

func (r *recipe) set(into, operator string, sources ...string) string {
	r.steps = append(r.steps, recipeStep{operator, into, sources})
	return into
}

func (r *recipe) count(sources ...string) { r.steps = append(r.steps, recipeStep{sources: sources}) }

func (r *recipe) union(into string, sources ...string) string {
	union := sources[0]
	for more := range slices.Chunk(sources[1:], fastBitopKeys-1) {
		union = r.set(into, "OR", append([]string{union}, more...)...)
	}
	return union
}

func (r *recipe) answer(counts []int) []int {
	if r.cells == nil {
		return counts
	}
	return r.cells(counts)
}

// adder adds three bitmaps bit by bit. The sum may overwrite a.
type adder func(r *recipe, sum, carry, a, b, c string)

func plainAdder(r *recipe, sum, carry, a, b, c string) {
	both, odd := r.set("both", "AND", a, b), r.set("odd", "XOR", a, b)
	r.set(carry, "OR", both, r.set(carry, "AND", odd, c))
	r.set(sum, "XOR", odd, c)
}

// shortAdder takes three calls instead of five, and needs Redis 8.2.
func shortAdder(r *recipe, sum, carry, a, b, c string) {
	r.set(carry, "DIFF1", r.set("lone", "ONE", a, b, c), a, b, c)
	r.set(sum, "XOR", a, b, c)
}

// digits returns the binary digits of each user's number of days, lowest first.
func (r *recipe) digits(days []string, add adder) (digits []string) {
	for terms := days; len(terms) > 0; {
		sum, into := terms[0], fmt.Sprint("digit", len(digits))
		var carries []string
		for pair := range slices.Chunk(terms[1:], 2) {
			carry := fmt.Sprint(into, "carry", len(carries))
			if len(pair) == 2 {
				add(r, into, carry, sum, pair[0], pair[1])
			} else {
				r.set(carry, "AND", sum, pair[0])
				r.set(into, "XOR", sum, pair[0])
			}
			sum, carries = into, append(carries, carry)
		}
		digits, terms = append(digits, sum), carries
	}
	return digits
}

// frequencyRecipe counts the users who have at least each combination of digits,
// which takes one AND each, and then subtracts those who have more.
func frequencyRecipe(days []string, add adder) *recipe {
	r := new(recipe)
	digits := r.digits(days, add)
	having := make([]string, len(days)+1)
	for n := 1; n <= len(days); n++ {
		having[n] = digits[bits.TrailingZeros(uint(n))]
		if higher := n & (n - 1); higher != 0 {
			// In counting order, nothing needs the last bitmap with this lowest digit any more.
			having[n] = r.set(having[n]+"having", "AND", having[higher], having[n])
		}
		r.count(having[n])
	}
	r.cells = func(users []int) []int {
		for n := len(users); n > 0; n-- {
			for more := n + 1; more <= len(users); more++ {
				if more&n == n {
					users[n-1] -= users[more-1]
				}
			}
		}
		return users
	}
	return r
}

// atLeastRecipe compares the digits with those of fewest, from its lowest 1 up.
func atLeastRecipe(days []string, fewest int, add adder) *recipe {
	r := new(recipe)
	digits, lowest := r.digits(days, add), bits.TrailingZeros(uint(fewest))
	enough := digits[lowest]
	for i := lowest + 1; i < len(digits); i++ {
		enough = r.set("enough", [...]string{"OR", "AND"}[fewest>>i&1], enough, digits[i])
	}
	r.count(enough)
	return r
}

// rollingRecipe takes about three ORs a point. Its days begin width-1 before the
// first point. Up to width points share a day, so each is a union up to that day and one from it.
func rollingRecipe(days []string, width int) *recipe {
	r := new(recipe)
	for ; len(days) >= width; days = days[width:] {
		points := min(width, len(days)-width+1)
		upTo := make([]string, points)
		upTo[points-1] = r.union("upTo", days[points-1:width]...)
		for i := points - 2; i >= 0; i-- {
			upTo[i] = r.union(fmt.Sprint("upTo", i), days[i], upTo[i+1])
		}
		r.count(upTo[0])
		var after []string
		for i := 1; i < points; i++ {
			after = []string{r.union("after", append(after, days[width-1+i])...)}
			r.count(r.union("point", upTo[i], after[0]))
		}
	}
	return r
}

// lifecycleRecipe takes an OR and an AND a point, and the rest is arithmetic. Its days begin one before the first point.
func lifecycleRecipe(days []string) *recipe {
	r, seen := new(recipe), seenBefore
	r.count(days[0])
	r.count(seen)
	for i, day := range days[1:] {
		r.count(days[i], day)
		r.count(day)
		seen = r.union("seenSoFar", seen, day)
		r.count(seen)
	}
	r.cells = func(counts []int) (cells []int) {
		for ; len(counts) > 2; counts = counts[3:] {
			before, returning, active, added := counts[0], counts[2], counts[3], counts[4]-counts[1]
			cells = append(cells, added, returning, active-added-returning, before-returning)
		}
		return cells
	}
	return r
}

func onOrAfterRecipe(days []string) *recipe {
	r, since := new(recipe), slices.Clone(days)
	for i := len(days) - 2; i > 0; i-- {
		since[i] = r.union(fmt.Sprint("since", i), days[i], since[i+1])
	}
	for i, cohort := range days {
		r.count(cohort)
		for _, later := range since[i+1:] {
			r.count(cohort, later)
		}
	}
	return r
}
