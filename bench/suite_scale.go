package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	growth      = 10
	aboutGrowth = 11  // "about ten times", with a tenth for noise
	flatHeap    = 1.1 // likewise
	baseMinutes = longWindow / growth
)

type scaleSuite struct {
	Activity
	Hours int `default:"24" help:"Length of the simulated day."`
}

func (*scaleSuite) name() string { return "scale" }

func (s *scaleSuite) check() error {
	if s.Hours < 2 {
		return fmt.Errorf("--hours is %d: use at least 2, so that there are halves to compare", s.Hours)
	}
	return cmp.Or(positive("--per-minute", s.PerMinute), fitsSpread("ten times --per-minute", growth*s.PerMinute, s.Spread))
}

func (s *scaleSuite) run(ctx context.Context, r *rig, results *report) error {
	if err := s.compareSizes(ctx, r, results); err != nil {
		return err
	}
	return s.simulateDay(ctx, r, results)
}

type size struct {
	title                            string
	perMinute, marksPerUser, minutes int
}

var sizeColumns = []column{{"time to mark, flush and pack", inSeconds}, {"time of a cold count", inSeconds}, {"Redis memory", inBytes}, {"process heap", inBytes}}

func (s *scaleSuite) compareSizes(ctx context.Context, r *rig, results *report) error {
	figures := results.table(fmt.Sprintf("From a base of %d minutes at %s users a minute over %s IDs, each marked once",
		baseMinutes, withCommas(s.PerMinute), withCommas(s.Spread)), sizeColumns...)
	var base []float64
	for _, each := range []size{
		{"base", s.PerMinute, 1, baseMinutes},
		{"10x the users", growth * s.PerMinute, 1, baseMinutes},
		{"10x the marks", s.PerMinute, growth, baseMinutes},
		{"10x the window", s.PerMinute, 1, growth * baseMinutes},
	} {
		r.progress("scale: %s", each.title)
		costs, err := s.measureSize(ctx, r, results, each)
		if err != nil {
			return fmt.Errorf("%s: %w", each.title, err)
		}
		figures.add(each.title, costs...)
		if base == nil {
			base = costs
			continue
		}
		for i, c := range sizeColumns {
			results.atMost(each.title+": "+c.Name, costs[i]/base[i], aboutGrowth)
		}
	}
	return nil
}

// measureSize returns one cost for each of sizeColumns.
func (s *scaleSuite) measureSize(ctx context.Context, r *rig, results *report, z size) (costs []float64, err error) {
	activity := Activity{PerMinute: z.perMinute, Spread: s.Spread}
	minutes := lastMinutes(z.minutes, timelineEnd)
	idleHeap := liveHeap()
	err = r.onTimeline(ctx, minutes[0], func(line *timeline) error {
		var feeding time.Duration
		for _, at := range minutes {
			users, began := activity.usersAt(at), time.Now()
			if err := line.feed(ctx, at, users, z.marksPerUser); err != nil {
				return err
			}
			feeding += time.Since(began)
		}
		if err := line.settle(ctx, s.PackWait, results); err != nil {
			return err
		}
		window := windowOfLast(z.minutes, timelineEnd)
		if err := checkWindow(ctx, line.feeder, window, activity.usersOfLast(z.minutes, timelineEnd)); err != nil {
			return err
		}
		heap := liveHeap() - idleHeap // with the cache that the check has filled
		cold, err := line.coldCounts(ctx, window, activity.usersOfLast(z.minutes, timelineEnd).count())
		if err != nil {
			return err
		}
		memory, err := r.memoryOf(ctx, line.namespace+":*")
		costs = []float64{feeding.Seconds(), median(cold.latencies), memory, heap}
		return err
	})
	return costs, err
}

func (s *scaleSuite) simulateDay(ctx context.Context, r *rig, results *report) error {
	// From midnight, so that the window's start is still an edge when its minutes have expired.
	midnight := timelineEnd.Truncate(24 * time.Hour)
	end := midnight.Add(time.Duration(s.Hours)*time.Hour - time.Second)
	var heaps []float64
	idleHeap := liveHeap()
	err := r.onTimeline(ctx, midnight, func(line *timeline) error {
		for hour := range slices.Chunk(lastMinutes(s.Hours*60, end), 60) {
			if len(heaps)%4 == 0 {
				r.progress("scale: simulated hour %d/%d", len(heaps)+1, s.Hours)
			}
			if err := s.simulateHour(ctx, line, hour); err != nil {
				return err
			}
			heaps = append(heaps, liveHeap()-idleHeap)
		}
		return checkWindow(ctx, line.feeder, windowOfLast(s.Hours*60, end), s.usersOfLast(s.Hours*60, end))
	})
	if err != nil {
		return fmt.Errorf("the simulated day: %w", err)
	}

	figures := results.table(fmt.Sprintf("A simulated day at %s users a minute, with a 5-minute count every 10 minutes", withCommas(s.PerMinute)),
		column{"process heap", inBytes})
	for i, heap := range heaps {
		figures.add(fmt.Sprintf("after hour %d", i+1), heap)
	}
	half := len(heaps) / 2
	// Medians, because one reading taken during packing would hide a steady growth.
	results.atMost("heap: median of the day's second half / first half's", median(heaps[half:])/median(heaps[:half]), flatHeap)
	return nil
}

func (s *scaleSuite) simulateHour(ctx context.Context, line *timeline, minutes []time.Time) error {
	for i, at := range minutes {
		if err := line.feed(ctx, at, s.usersAt(at), 1); err != nil {
			return err
		}
		if i%10 == 9 {
			count := countWith(line.feeder, windowOfLast(shortWindow, at))
			if _, err := timeCounts(ctx, count, exactly(s.usersOfLast(shortWindow, at).count()), 1, 0); err != nil {
				return err
			}
		}
	}
	// TTLs run in real time, so the minutes that would have expired are deleted here.
	expiredHour := minutes[0].Add(-3 * time.Hour).Format("20060102T15")
	return line.rig.removeKeys(ctx, line.namespace+":{*}:*:m"+expiredHour+"*")
}
