package main

import (
	"context"
	"fmt"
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
