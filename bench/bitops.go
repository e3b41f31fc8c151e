package main

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/redis/go-redis/v9"
)

// fastBitopKeys is the most sources that Redis before 8.2 combines a word at a time, and not byte by byte.
const fastBitopKeys = 16

// bitopRecipe is the peer that runs what build lists on the bitmaps of a span.
func bitopRecipe(s span, build func(b *bitops, keys []string)) recipe {
	return recipe{name: "BITOP", needs: bitmaps, answer: func(ctx context.Context, h *history, _ call) (answer, error) {
		b := &bitops{prefix: h.key(bitmaps, "")}
		build(b, h.bitmapKeys(s))
		return b.run(ctx, h.bed.rdb)
	}}
}

// bitop82Recipe is bitopRecipe with the operators of Redis 8.2, if the server has them.
func bitop82Recipe(s span, build func(b *bitops, keys []string)) recipe {
	var available bool
	r := bitopRecipe(s, func(b *bitops, keys []string) {
		b.newOperators = available
		build(b, keys)
	})
	r.prepare = func(ctx context.Context, h *history) error {
		available = hasNewOperators(ctx, h.bed.rdb, h.key(bitmaps, "absent"))
		return nil
	}
	return r
}

// hasNewOperators tries one of them on a key that does not exist.
func hasNewOperators(ctx context.Context, rdb *redis.Client, absentKey string) bool {
	return rdb.Do(ctx, "BITOP", "ONE", absentKey, absentKey).Err() == nil
}

// bitops is a list of BITOP and BITCOUNT commands that Redis runs in one round trip.
type bitops struct {
	prefix       string // of the scratch keys
	newOperators bool   // whether ONE and DIFF1 may be used

	commands [][]any
	scratch  map[string]bool
	// finish works the answer out from the counts. It is nil if they are the answer.
	finish func(counts []int) []int
}

// set combines keys into the scratch key of a given name, and returns that key.
func (b *bitops) set(name, operator string, sources ...string) string {
	key := b.prefix + "scratch:" + name
	command := []any{"BITOP", operator, key}
	for _, source := range sources {
		command = append(command, source)
	}
	b.commands = append(b.commands, command)
	if b.scratch == nil {
		b.scratch = map[string]bool{}
	}
	b.scratch[key] = true
	return key
}

func (b *bitops) count(key string) { b.commands = append(b.commands, []any{"BITCOUNT", key}) }

func (b *bitops) countBoth(one, other string) { b.count(b.set("both", "AND", one, other)) }

func (b *bitops) run(ctx context.Context, rdb *redis.Client) (answer, error) {
	pipe := rdb.Pipeline()
	var replies []*redis.IntCmd
	for _, command := range b.commands {
		reply := redis.NewIntCmd(ctx, command...)
		_ = pipe.Process(ctx, reply) // Exec returns the error
		if command[0] == "BITCOUNT" {
			replies = append(replies, reply)
		}
	}
	if len(b.scratch) > 0 {
		pipe.Del(ctx, slices.Collect(maps.Keys(b.scratch))...)
	}
	_, err := pipe.Exec(ctx)
	counts := mapSlice(replies, intOf)
	if b.finish != nil {
		counts = b.finish(counts)
	}
	return numbers(counts...), err
}

// union is set with OR, in calls of at most fastBitopKeys. The union of one key is that key.
func (b *bitops) union(name string, sources ...string) string {
	union := sources[0]
	for more := range slices.Chunk(sources[1:], fastBitopKeys-1) {
		union = b.set(name, "OR", append([]string{union}, more...)...)
	}
	return union
}

// unionsToTheEnd returns, for each day, the union of it and all later ones.
func (b *bitops) unionsToTheEnd(days []string) []string {
	unions := slices.Clone(days)
	for i := len(days) - 2; i > 0; i-- { // no cohort returns on the first day
		unions[i] = b.union(fmt.Sprint("from", i), days[i], unions[i+1])
	}
	return unions
}

// newcomers returns, for each day, its users who are in no earlier one and not in seen.
func (b *bitops) newcomers(seen string, days []string) (added []string) {
	for i, day := range days {
		// The two unions take turns, since each is needed once more after the next is made.
		seenNow := b.union(fmt.Sprint("seen", i%2), seen, day)
		added = append(added, b.set(fmt.Sprint("new", i), "XOR", seenNow, seen))
		seen = seenNow
	}
	return added
}

// retention counts each day's users, and those of them who are in each later bitmap of returns.
func (b *bitops) retention(days, returns []string) {
	for i, cohort := range days {
		b.count(cohort)
		for _, later := range returns[i+1:] {
			b.countBoth(cohort, later)
		}
	}
}

// rolling takes about three ORs a point. Its days begin width-1 before the first point.
// Up to width points share one day, so each point is a union up to that day and a union of what follows it.
func (b *bitops) rolling(days []string, width int) {
	for ; len(days) >= width; days = days[width:] {
		points := min(width, len(days)-width+1)
		upTo := make([]string, points)
		upTo[points-1] = b.union("upTo", days[points-1:width]...)
		for i := points - 2; i >= 0; i-- {
			upTo[i] = b.union(fmt.Sprint("upTo", i), days[i], upTo[i+1])
		}
		b.count(upTo[0])
		var after []string
		for i := 1; i < points; i++ {
			after = []string{b.union("after", append(after, days[width-1+i])...)}
			b.count(b.union("point", upTo[i], after[0]))
		}
	}
}

// lifecycle takes an OR and an AND a point, and the rest is arithmetic. Its days
// begin one before the first point, and seen is the union of all days before that point.
func (b *bitops) lifecycle(seen string, days []string) {
	b.count(days[0])
	b.count(seen)
	for i, day := range days[1:] {
		b.countBoth(days[i], day)
		b.count(day)
		seen = b.union("seen", seen, day)
		b.count(seen)
	}
	b.finish = func(counts []int) (cells []int) {
		for ; len(counts) > 2; counts = counts[3:] {
			activeBefore, seenBefore := counts[0], counts[1]
			returning, active, seenNow := counts[2], counts[3], counts[4]
			added := seenNow - seenBefore
			cells = append(cells, added, returning, active-added-returning, activeBefore-returning)
		}
		return cells
	}
}

// addThree adds three bitmaps bit by bit, and returns the keys of the sum and the carry. The sum may overwrite x.
func (b *bitops) addThree(sumName, carryName, x, y, z string) (sum, carry string) {
	if b.newOperators {
		carry = b.set(carryName, "DIFF1", b.set("lone", "ONE", x, y, z), x, y, z)
		return b.set(sumName, "XOR", x, y, z), carry
	}
	both := b.set("both", "AND", x, y)
	odd := b.set("odd", "XOR", x, y)
	carry = b.set(carryName, "OR", both, b.set(carryName, "AND", odd, z))
	return b.set(sumName, "XOR", odd, z), carry
}

// digits returns a bitmap for each binary digit of a user's number of days, lowest first.
func (b *bitops) digits(days []string) (digits []string) {
	for terms := days; len(terms) > 0; {
		sumName := fmt.Sprint("digit", len(digits))
		sum := terms[0]
		var carries []string
		for pair := range slices.Chunk(terms[1:], 2) {
			carryName := fmt.Sprint(sumName, "carry", len(carries))
			var carry string
			if len(pair) == 2 {
				sum, carry = b.addThree(sumName, carryName, sum, pair[0], pair[1])
			} else {
				carry = b.set(carryName, "AND", sum, pair[0])
				sum = b.set(sumName, "XOR", sum, pair[0])
			}
			carries = append(carries, carry)
		}
		digits = append(digits, sum)
		terms = carries
	}
	return digits
}

// frequency counts the users who have at least each combination of digits,
// which takes one AND each, and then subtracts those who have more digits.
func (b *bitops) frequency(days []string) {
	digits := b.digits(days)
	having := make([]string, len(days)+1)
	for n := 1; n <= len(days); n++ {
		lowest := bits.TrailingZeros(uint(n))
		having[n] = digits[lowest]
		if higher := n & (n - 1); higher != 0 {
			// In counting order, nothing needs the last bitmap with this lowest digit any more.
			having[n] = b.set(fmt.Sprint("having", lowest), "AND", having[higher], digits[lowest])
		}
		b.count(having[n])
	}
	b.finish = func(users []int) []int {
		for n := len(users); n > 0; n-- {
			for more := n + 1; more <= len(users); more++ {
				if more&n == n {
					users[n-1] -= users[more-1]
				}
			}
		}
		return users
	}
}

// atLeast compares the digits with those of fewest, from its lowest 1 up.
func (b *bitops) atLeast(days []string, fewest int) {
	digits := b.digits(days)
	lowest := bits.TrailingZeros(uint(fewest))
	enough := digits[lowest]
	for i := lowest + 1; i < len(digits); i++ {
		operator := "OR"
		if fewest>>i&1 == 1 {
			operator = "AND"
		}
		enough = b.set("enough", operator, enough, digits[i])
	}
	b.count(enough)
}
