package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

type cpuSuite struct {
	Fleet
	Population
	Duration time.Duration `default:"4s" help:"How long each contender marks."`
}

func (*cpuSuite) name() string { return "cpu" }

func (s *cpuSuite) check() error {
	return cmp.Or(s.Fleet.check(), s.Population.check(), positive("--duration", s.Duration))
}

// cpuCase is one kind of traffic, and how many times less CPU rollcall should need for it.
type cpuCase struct {
	name, description string
	traffic           TrafficPlan
	alsoAtPeersRate   bool
	goal              float64
}

func (s *cpuSuite) run(ctx context.Context, r *rig, results *report) error {
	for _, c := range []cpuCase{
		{"no ID repeats", "each of " + withCommas(s.Spread) + " IDs at most once", TrafficPlan{Users: s.Spread, Spread: s.Spread, NoRepeats: true}, true, 20},
		{"skewed", s.describe(), s.traffic(), false, 100},
	} {
		if err := s.compare(ctx, r, results, c); err != nil {
			return err
		}
	}
	results.note("Rollcall flushes every %v and writes minute, hour and day; the peers write the minute only. Packing closed buckets is not included.", defaultFlushInterval)
	return nil
}

func (s *cpuSuite) compare(ctx context.Context, r *rig, results *report, c cpuCase) error {
	figures := results.table(fmt.Sprintf("%d processes, %s: %s", s.Processes, c.name, c.description),
		column{"marks", inNumber}, column{"marks/s", inNumber}, column{"Redis CPU/mark", inSeconds}, column{"of a core", inFraction})
	measure := func(title string, m method, rate int) (outcome, error) {
		r.progress("cpu, %s: %s", c.name, title)
		o, err := r.measure(ctx, load{method: m, flushInterval: defaultFlushInterval, traffic: c.traffic, fleet: s.Fleet, rate: rate, duration: s.Duration})
		figures.add(title, o.marks, o.marksPerSecond(), o.cpuPerMark(), o.work.cpuSeconds/o.elapsed)
		return o, err
	}

	fullSpeed, err := measure("rollcall, full speed", viaRollcall, 0)
	if err != nil {
		return err
	}
	for _, m := range []method{viaSetbitCalls, viaSetbitPipeline} {
		peer, err := measure(m.String(), m, 0)
		if err != nil {
			return err
		}
		results.atLeast(fmt.Sprintf("%s, full speed: less CPU than %s", c.name, m), peer.cpuPerMark()/fullSpeed.cpuPerMark(), c.goal)
		if !c.alsoAtPeersRate {
			continue
		}
		held, err := measure("rollcall, held to that peer's rate", viaRollcall, max(1, int(peer.marksPerSecond())))
		if err != nil {
			return err
		}
		results.atLeast(fmt.Sprintf("%s, the peer's rate: less CPU than %s", c.name, m), peer.cpuPerMark()/held.cpuPerMark(), c.goal)
	}
	return nil
}
