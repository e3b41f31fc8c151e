package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

type sizingSuite struct {
	Activity
	Catalogue
	UUIDs int `name:"uuids" default:"1000000" help:"UUIDs that each minute's users are drawn from."`
}

func (*sizingSuite) name() string { return "sizing" }

func (s *sizingSuite) check() error {
	if s.PerMinute > s.UUIDs {
		return fmt.Errorf("--per-minute is %d but --uuids is %d: lower the one or raise the other", s.PerMinute, s.UUIDs)
	}
	return cmp.Or(fitsSpread("--per-minute", s.PerMinute, s.Spread), s.Catalogue.check(s.Spread))
}

// sizer fills a timeline, and returns the bytes that it takes and those that it should.
type sizer func(context.Context, *timeline, *report) (measured, predicted float64, err error)

func (s *sizingSuite) run(ctx context.Context, r *rig, results *report) error {
	figures := results.table("Redis memory, all tiers", column{"measured", inBytes}, column{"predicted", inBytes})
	minutes, small := lastMinutes(longWindow, timelineEnd), s.over(s.Spread)
	oneEvent := func(ids []string) []aggregator.Marks {
		return []aggregator.Marks{{Event: aggregator.DefaultEvent, IDs: ids}}
	}
	for _, c := range []struct {
		title string
		start time.Time
		size  sizer
	}{
		{"2 h of one big event", minutes[0], s.sizeMinutes(func(i int) []aggregator.Marks { return oneEvent(idsOfNumbers(s.usersAt(minutes[i])...)) })},
		{"2 h of small events", minutes[0], s.sizeMinutes(func(i int) []aggregator.Marks { return small.share(i, len(minutes)) })},
		{"a closed day of small events", lastMidnight, s.sizeClosedDay},
		{"2 h of UUIDs", minutes[0], s.sizeMinutes(func(i int) []aggregator.Marks {
			return oneEvent(mapSlice(distinctIDs(s.PerMinute, s.UUIDs, uint64(i)), func(number uint32) string { return uuidOf(int(number)) }))
		})},
	} {
		r.progress("sizing: %s", c.title)
		err := r.onTimeline(ctx, c.start, func(line *timeline) error {
			measured, predicted, err := c.size(ctx, line, results)
			figures.add(c.title, measured, predicted)
			results.atMost(c.title+": the rule is off by", max(measured/predicted, predicted/measured), 2)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.title, err)
		}
	}
	results.note("The big event has %s users a minute, and so have the UUIDs. The small ones are %s, each marked once.", withCommas(s.PerMinute), small)
	return nil
}

func (s *sizingSuite) sizeClosedDay(ctx context.Context, line *timeline, results *report) (measured, predicted float64, err error) {
	measured, err = s.over(s.Spread).closedDayMemory(ctx, line, s.PackWait, results)
	return measured, predictMemory([]bucketLoad{{users: float64(s.PerEvent)}}, float64(s.Spread), float64(s.Events), 0), err
}

// sizeMinutes feeds the minutes of the long window, the last of which stays open.
func (s *sizingSuite) sizeMinutes(marksOf func(minute int) []aggregator.Marks) sizer {
	return func(ctx context.Context, line *timeline, results *report) (measured, predicted float64, err error) {
		marked := newCensus()
		for i, at := range lastMinutes(longWindow, timelineEnd) {
			batch := marksOf(i)
			marked.add(at, batch)
			if err := line.feedBatch(ctx, at, batch...); err != nil {
				return 0, 0, err
			}
		}
		if err := line.settle(ctx, s.PackWait, results); err != nil {
			return 0, 0, err
		}
		for event, ids := range marked.byEvent {
			if err := checkEvent(ctx, line.feeder, event, windowOfLast(longWindow, timelineEnd), ids); err != nil {
				return 0, 0, err
			}
		}
		measured, err = line.rig.memoryOf(ctx, line.namespace+":*")
		return measured, marked.predict(timelineEnd), err
	}
}
