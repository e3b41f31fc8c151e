package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config"
)

type eventsPart string

const (
	eventCPUPart    eventsPart = "cpu"
	eventMemoryPart eventsPart = "memory"
	eventErasePart  eventsPart = "erase"
	fullErasePart   eventsPart = "full-erase"
)

// Catalogue is the small events of a day.
type Catalogue struct {
	Events   int `default:"5000" help:"Small events."`
	PerEvent int `default:"20" help:"Users of each in a day."`
}

func (c Catalogue) over(spread int) SmallEvents {
	return SmallEvents{Count: c.Events, Users: c.PerEvent, Spread: spread}
}

func (c Catalogue) check(spread int) error {
	if most := config.Default().MaxEvents; c.Events > most {
		return fmt.Errorf("--events is %d: use at most %d, which is a namespace's default limit", c.Events, most)
	}
	return cmp.Or(positive("--events", c.Events), fitsSpread("--per-event", c.PerEvent, spread))
}

type eventsSuite struct {
	Parts []eventsPart `default:"cpu,memory,erase,full-erase" enum:"cpu,memory,erase,full-erase" help:"What to run, of ${enum}. The last fills every day, which is slow."`
	Fleet
	Catalogue
	Spread   int           `default:"10000000" help:"IDs are spread from 0 up to this."`
	Audience int           `default:"200" help:"Users of each event in the cpu part."`
	Rate     int           `default:"5000" help:"Marks a second over all processes."`
	First    time.Duration `default:"10s" help:"The first seconds, in which events are new to the processes."`
	WarmUp   time.Duration `default:"40s" help:"How long rollcall marks between those and the steady state."`
	Steady   time.Duration `default:"30s" help:"The steady state. Make it several folds long."`
	Drain    time.Duration `default:"8s" help:"How long Redis's CPU goes on counting after rollcall's last flush. Make it longer than the time between folds."`
	Days     int           `default:"400" help:"The span of the erase."`
	PackWait time.Duration `default:"60s" help:"Longest wait for closed buckets to be packed."`
}

func (*eventsSuite) name() string { return "events" }

func (s *eventsSuite) check() error {
	return cmp.Or(s.Fleet.check(), s.Catalogue.check(s.Spread), fitsSpread("--audience", s.Audience, s.Spread), checkDays(s.Days, fewestDays),
		positive("--rate", s.Rate), positive("--first", s.First), positive("--warm-up", s.WarmUp), positive("--steady", s.Steady), positive("--drain", s.Drain))
}

func (s *eventsSuite) run(ctx context.Context, r *rig, results *report) error {
	for _, step := range []struct {
		part eventsPart
		run  func(context.Context, *rig, *report) error
	}{{eventCPUPart, s.compareCPU}, {eventMemoryPart, s.compareMemory}, {eventErasePart, s.eraseFromFewDays}, {fullErasePart, s.eraseFromEveryDay}} {
		if !slices.Contains(s.Parts, step.part) {
			continue
		}
		if err := step.run(ctx, r, results); err != nil {
			return fmt.Errorf("%s: %w", step.part, err)
		}
	}
	return nil
}

func (s *eventsSuite) compareMemory(ctx context.Context, r *rig, results *report) error {
	r.progress("events: feeding a day")
	events, sets := s.over(s.Spread), r.namespace("sets")
	var ours float64
	err := r.onTimeline(ctx, lastMidnight, func(line *timeline) (err error) {
		ours, err = events.closedDayMemory(ctx, line, s.PackWait, results)
		return err
	})
	if err != nil {
		return err
	}
	pipe := r.rdb.Pipeline()
	for _, marks := range events.share(0, 1) {
		pipe.SAdd(ctx, sets+":"+lastMidnight.Format("20060102:")+marks.Event, marks.IDs)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	peer, err := r.memoryOf(ctx, sets+":*")
	if err != nil {
		return err
	}
	figures := results.table(fmt.Sprintf("A closed day of %s, whose minutes and hours have expired", events), column{"Redis memory", inBytes})
	figures.add("rollcall, with the registry", ours)
	figures.add("a set per event", peer)
	results.atMost("a closed day: memory / a set per event's", ours/peer, 2)
	return r.removeKeys(ctx, sets+":*")
}
