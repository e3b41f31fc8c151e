package main

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const smallSpread = 10_000_000

// snowflakes returns distinct IDs of accounts made over a year: the
// millisecond, one of 32 machines, and a sequence number that is mostly low.
func snowflakes(n int) []int64 {
	const start, year = 400_000_000_000, 365 * 24 * 3600 * 1000
	ids, apart, random := make([]int64, n), year/int64(n), rand.New(rand.NewPCG(1, 1))
	for i := range ids {
		ids[i] = (start+int64(i)*apart+random.Int64N(apart))<<22 | random.Int64N(32)<<12 | random.Int64N(4)
	}
	return ids
}

func (s *namesSuite) compareIntegers(ctx context.Context, line *timeline, results *report) (err error) {
	line.rig.progress("names: repeat marks of integers")
	small := mapSlice(distinctIDs(s.Active, max(s.Active, smallSpread), 0), func(id uint32) int64 { return int64(id) })
	large, agg := snowflakes(s.Active), line.feeder
	markAll := func(ids []int64) {
		for _, id := range ids {
			if failure := agg.Mark(id); failure != nil {
				err = failure
			}
		}
	}
	var truth exactSet
	kinds := [][]int64{small, large}
	for _, ids := range kinds {
		markAll(ids)
		for _, id := range ids {
			truth.add(userOf(strconv.FormatInt(id, 10)))
		}
		// As with requests, repeats come in another order.
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	}
	if err := cmp.Or(err, agg.Flush(ctx)); err != nil {
		return err
	}

	const rounds = 101
	seconds, allocations := make([][]float64, len(kinds)), math.Inf(1)
	for range rounds {
		for i, ids := range kinds {
			markAll(ids) // the other kind has pushed these out of the processor's cache
			began := time.Now()
			markAll(ids)
			seconds[i] = append(seconds[i], time.Since(began).Seconds()/float64(len(ids)))
		}
		// The fewest, since the flusher's allocations count too.
		allocations = min(allocations, allocationsPer(1, func(int) { markAll(large) })/float64(len(large)))
	}
	if err := cmp.Or(err, checkWindow(ctx, agg, aggregator.Last(time.Minute), &truth)); err != nil {
		return err
	}
	figures := results.table("A repeat Mark among "+withCommas(s.Active)+" integers", column{"time", inSeconds})
	figures.add("small IDs", median(seconds[0]))
	figures.add("64-bit IDs", median(seconds[1]))
	results.atMost("repeat Mark of a 64-bit ID: time / a small ID's", median(seconds[1])/median(seconds[0]), 5)
	results.atMostIn(inNumber, "repeat Mark of a 64-bit ID: allocations", allocations, 0)
	return nil
}
