package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// counter answers one fixed question. It is safe for concurrent use.
type counter func(context.Context) (int, error)

func countWith(agg *aggregator.Aggregator, window aggregator.Window) counter {
	return func(ctx context.Context) (int, error) {
		count, err := agg.Count(ctx, window)
		return count.Users, err
	}
}

// fastBitopKeys is the most sources that Redis before 8.2 ORs a word at a time, and not byte by byte.
const fastBitopKeys = 16

// countWithBitop ORs plain bitmaps, at most perCall at a time, in one round trip.
func countWithBitop(rdb *redis.Client, keys []string, perCall int) counter {
	var calls atomic.Int64
	return func(ctx context.Context) (int, error) {
		union := keys[0] + ":union:" + strconv.FormatInt(calls.Add(1), 10)
		first := min(perCall, len(keys))
		pipe := rdb.Pipeline()
		pipe.BitOpOr(ctx, union, keys[:first]...)
		for more := range slices.Chunk(keys[first:], max(1, perCall-1)) {
			pipe.BitOpOr(ctx, union, append([]string{union}, more...)...)
		}
		count := pipe.BitCount(ctx, union, nil)
		pipe.Del(ctx, union)
		_, err := pipe.Exec(ctx)
		return int(count.Val()), err
	}
}

// bitopForms are the ways to count the keys' users with BITOP. Which is the fastest depends on the server's version.
func bitopForms(rdb *redis.Client, keys []string) []entrant {
	forms := []entrant{{"one BITOP", countWithBitop(rdb, keys, len(keys))}}
	if len(keys) > fastBitopKeys {
		forms = append(forms, entrant{"BITOP, 16 keys a call", countWithBitop(rdb, keys, fastBitopKeys)})
	}
	return forms
}

// tabulator returns the cells of an answer that is more than one number.
type tabulator func(context.Context) ([]int, error)

// wrongCells makes a tabulator a counter whose right answer is 0.
func wrongCells(want []int, tabulate tabulator) counter {
	return func(ctx context.Context) (int, error) {
		cells, err := tabulate(ctx)
		if err != nil {
			return 0, err
		}
		return 0, checkCells(cells, want)
	}
}

// judge says what is wrong with a count, or returns nil.
type judge func(got int) error

func exactly(want int) judge { return func(got int) error { return checkCount(got, want) } }

// between is for counts made while marks arrive.
func between(fewest int, most func() int) judge {
	return func(got int) error {
		if most := most(); got < fewest || got > most {
			return fmt.Errorf("%w: counted %d users, want %d to %d", errWrongAnswer, got, fewest, most)
		}
		return nil
	}
}

// timing is in seconds.
type timing struct {
	latencies []float64
	elapsed   float64
}

func (t *timing) add(other timing) {
	t.latencies = append(t.latencies, other.latencies...)
	t.elapsed += other.elapsed
}

func (t timing) perSecond() float64 { return float64(len(t.latencies)) / t.elapsed }

// fastest is the lowest mean latency.
func fastest(timings []timing) float64 {
	best := math.Inf(1)
	for _, t := range timings {
		best = min(best, mean(t.latencies))
	}
	return best
}

// timeCounts has each caller count at least once and for the duration, and judges every answer.
func timeCounts(ctx context.Context, count counter, check judge, callers int, duration time.Duration) (timing, error) {
	var (
		mu     sync.Mutex
		result timing
	)
	began := time.Now()
	err := inParallel(callers, func(int) error {
		for again := true; again; again = time.Since(began) < duration {
			asked := time.Now()
			got, err := count(ctx)
			latency := time.Since(asked).Seconds()
			if err == nil {
				err = check(got)
			}
			if err != nil {
				return err
			}
			mu.Lock()
			result.latencies = append(result.latencies, latency)
			mu.Unlock()
		}
		return nil
	})
	result.elapsed = time.Since(began).Seconds()
	return result, err
}
