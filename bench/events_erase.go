package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	mostEraseCPU = 500 * time.Millisecond
	// The regular, who is erased, is in one event in regularEvery on each filled day.
	regularEvery = 500
)

var regularID = user{number: regular}.String()

// landmarks are the first, the middle and the last day of the span, which is today.
func (s *eventsSuite) landmarks() []int { return []int{0, s.Days / 2, s.Days - 1} }

func (s *eventsSuite) eraseFromFewDays(ctx context.Context, r *rig, results *report) error {
	cpu, err := s.measureErase(ctx, r, results, s.landmarks())
	results.atMostIn(inSeconds, fmt.Sprintf("an erase over %d days, %d of them filled: Redis CPU", s.Days, len(s.landmarks())), cpu, mostEraseCPU.Seconds())
	return err
}

func (s *eventsSuite) eraseFromEveryDay(ctx context.Context, r *rig, results *report) error {
	days := make([]int, s.Days)
	for day := range days {
		days[day] = day
	}
	_, err := s.measureErase(ctx, r, results, days)
	return err
}

func (s *eventsSuite) marksOn(day int) []aggregator.Marks {
	events := s.over(s.Spread)
	events.Draw = day
	batch := events.share(0, 1)
	for i := range batch {
		if batch[i].At = timelineEnd.AddDate(0, 0, day+1-s.Days); i%regularEvery == 0 {
			batch[i].IDs[0] = regularID
		}
	}
	return batch
}

// measureErase returns the seconds of Redis's CPU.
func (s *eventsSuite) measureErase(ctx context.Context, r *rig, results *report, days []int) (cpu float64, err error) {
	err = r.onTimeline(ctx, timelineEnd, func(line *timeline) error {
		for i, day := range days {
			if i%50 == 0 {
				r.progress("events: filling day %d/%d", i+1, len(days))
			}
			if err := line.feedBatch(ctx, timelineEnd, s.marksOn(day)...); err != nil {
				return err
			}
		}
		if err := line.settle(ctx, s.PackWait, results); err != nil {
			return err
		}
		if err := s.checkFilled(ctx, line.feeder, days, false); err != nil {
			return fmt.Errorf("before the erase: %w", err)
		}
		r.progress("events: erasing")
		var seconds float64
		work, err := r.workDuring(ctx, func() error {
			return timed(&seconds, func() error { return line.feeder.Forget(ctx, regularID) })
		})
		if err != nil {
			return err
		}
		cpu = work.cpuSeconds
		figures := results.table(fmt.Sprintf("Erasing one user among %s, over %d days", s.over(s.Spread), s.Days),
			column{"Redis CPU", inSeconds}, column{"time", inSeconds}, column{"commands", inNumber})
		figures.add(fmt.Sprintf("%d days filled", len(days)), cpu, seconds, work.commands)
		// Another process, since the eraser could be hiding the user by what it remembers.
		reader, err := line.join(ctx)
		if err != nil {
			return err
		}
		return s.checkFilled(ctx, reader, days, true)
	})
	return cpu, err
}

// checkFilled checks the regular's events on each day. After the erase it checks
// all the others too, on the landmarks: on every day it would take millions of queries.
func (s *eventsSuite) checkFilled(ctx context.Context, agg *aggregator.Aggregator, days []int, erased bool) error {
	for _, day := range days {
		everyEvent := erased && slices.Contains(s.landmarks(), day)
		for _, marks := range s.marksOn(day) {
			if !everyEvent && !slices.Contains(marks.IDs, regularID) {
				continue
			}
			want := slices.DeleteFunc(marks.IDs, func(id string) bool { return erased && id == regularID })
			if err := checkEvent(ctx, agg, marks.Event, dayOf(marks.At), want); err != nil {
				return fmt.Errorf("%s: %w", marks.At.Format(time.DateOnly), err)
			}
		}
	}
	return nil
}
