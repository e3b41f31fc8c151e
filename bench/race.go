package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const countRounds = 3

// raceTrack times contenders at the same question and fills one table.
type raceTrack struct {
	progress func(format string, args ...any)
	figures  *table
	each     time.Duration
}

func newRaceTrack(r *rig, results *report, title string, each time.Duration) *raceTrack {
	figures := results.table(title, column{"mean", inSeconds}, column{"p50", inSeconds}, column{"p99", inSeconds}, column{"answers/s", inNumber})
	return &raceTrack{r.progress, figures, each}
}

type entrant struct {
	title string
	count counter
}

// race times the entrants in interleaved rounds, and returns their timings in order.
func (c *raceTrack) race(ctx context.Context, title string, callers int, check judge, entrants ...entrant) ([]timing, error) {
	c.progress("timing %s", title)
	timings := make([]timing, len(entrants))
	for range countRounds {
		if err := takeTurns(ctx, entrants, timings, check, callers, c.each/countRounds); err != nil {
			return nil, fmt.Errorf("%s: %w", title, err)
		}
	}
	c.recordAll(title, entrants, timings)
	return timings, nil
}

// afterFlush ends the title of a race in which the data has changed before every answer.
const afterFlush = ", a flush before each"

// raceAfterEach has each entrant answer once after each change, and also returns what an answer takes on the meter.
func (c *raceTrack) raceAfterEach(ctx context.Context, title string, rounds int, m *meter, entrants []entrant, change func() (judge, error)) ([]timing, []usage, error) {
	c.progress("timing %s", title)
	timings, used := make([]timing, len(entrants)), make([]usage, len(entrants))
	order := rand.New(rand.NewPCG(1, 1))
	for range rounds {
		check, err := change()
		if err != nil {
			return nil, nil, err
		}
		// What ran just before decides how cold the processor's caches are, so no entrant has a fixed place.
		for _, i := range order.Perm(len(entrants)) {
			before := m.reading()
			turn, err := timeCounts(ctx, entrants[i].count, check, 1, 0)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %s: %w", title, entrants[i].title, err)
			}
			used[i] = used[i].plus(m.reading().since(before))
			timings[i].add(turn)
		}
	}
	c.recordAll(title, entrants, timings)
	return timings, mapSlice(used, func(total usage) usage { return total.per(rounds) }), nil
}

// lead is how many times as fast the first entrant is as the fastest of the others.
func lead(timings []timing) float64 { return fastest(timings[1:]) / mean(timings[0].latencies) }

// once has each entrant answer one time, untimed.
func once(ctx context.Context, check judge, entrants ...entrant) error {
	return takeTurns(ctx, entrants, make([]timing, len(entrants)), check, 1, 0)
}

func takeTurns(ctx context.Context, entrants []entrant, timings []timing, check judge, callers int, each time.Duration) error {
	for i, e := range entrants {
		turn, err := timeCounts(ctx, e.count, check, callers, each)
		if err != nil {
			return fmt.Errorf("%s: %w", e.title, err)
		}
		timings[i].add(turn)
	}
	return nil
}

func (c *raceTrack) recordAll(title string, entrants []entrant, timings []timing) {
	for i, e := range entrants {
		c.record(title+": "+e.title, timings[i])
	}
}

func (c *raceTrack) record(title string, t timing) {
	c.figures.add(title, mean(t.latencies), median(t.latencies), quantile(t.latencies, 0.99), t.perSecond())
}
