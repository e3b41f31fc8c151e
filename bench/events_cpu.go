package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// phase is a stretch of marking, and then of waiting for Redis's work on those marks to end.
type phase struct {
	title          string
	marking, drain time.Duration
}

func (s *eventsSuite) compareCPU(ctx context.Context, r *rig, results *report) error {
	const first, steady = "the first seconds", "steady state"
	events := SmallEvents{Count: s.Events, Users: s.Audience, Spread: s.Spread}
	figures := results.table(fmt.Sprintf("%d processes, %s, %s marks/s", s.Processes, events, withCommas(s.Rate)),
		column{"marks", inNumber}, column{"marks/s", inNumber}, column{"Redis CPU/mark", inSeconds}, column{"commands/mark", inNumber})
	costs := map[method]map[string]float64{}
	for _, contender := range []struct {
		method method
		phases []phase
	}{
		{viaRollcall, []phase{{first, s.First, s.Drain}, {"warming up", s.WarmUp, s.Drain}, {steady, s.Steady, s.Drain}}},
		// It has nothing to warm up, and smaller sets only favour it.
		{viaZadd, []phase{{first, s.First, 0}, {steady, s.Steady, 0}}},
	} {
		outcomes, err := s.markEvents(ctx, r, results, contender.method, events, contender.phases)
		if err != nil {
			return err
		}
		costs[contender.method] = map[string]float64{}
		for i, o := range outcomes {
			title := contender.phases[i].title
			figures.add(fmt.Sprintf("%s, %s", contender.method, title), o.marks, o.marksPerSecond(), o.cpuPerMark(), o.work.commands/o.marks)
			costs[contender.method][title] = o.cpuPerMark()
		}
	}
	for _, title := range []string{first, steady} {
		results.atLeast(title+": less Redis CPU than ZADD per request", costs[viaZadd][title]/costs[viaRollcall][title], 5)
	}
	results.note("Rollcall's CPU includes all upkeep, and %v after each phase's last flush for those marks to be folded.", s.Drain)
	return nil
}

// markEvents runs the phases in the same child processes, in real time, and checks every event.
func (s *eventsSuite) markEvents(ctx context.Context, r *rig, results *report, m method, events SmallEvents, phases []phase) ([]outcome, error) {
	plan := r.planTracker(m, defaultFlushInterval)
	plan.Events = events
	l := load{traffic: TrafficPlan{Users: events.seats(), Spread: events.seats()}, fleet: s.Fleet}
	c := &crew{stints: make([]Stint, s.Processes)}
	defer c.kill()
	if err := c.start(ctx, WorkerPlan{RedisURL: r.redisURL, Tracker: plan, Traffic: l.traffic, Fleet: s.Fleet, Rate: s.Rate}); err != nil {
		return nil, err
	}
	outcomes := make([]outcome, len(phases))
	for i, p := range phases {
		r.progress("events: %s, %s", m, p.title)
		var err error
		if outcomes[i], err = r.measurePhase(ctx, c, p); err != nil {
			return nil, err
		}
	}
	// A live fleet always has marks that are not folded yet, and a first query has to read them.
	if m == viaRollcall {
		if err := cmp.Or(c.run(ctx, s.Drain/2), c.flush(ctx)); err != nil {
			return nil, err
		}
	}
	var seats exactSet
	c.addMarked(&seats, l)
	if m == viaRollcall {
		if err := r.timeFirstEventQuery(ctx, results, plan, &seats); err != nil {
			return nil, err
		}
	}
	c.kill()
	_, err := r.verifyAndRemove(ctx, plan, &seats)
	return outcomes, err
}

func (r *rig) measurePhase(ctx context.Context, c *crew, p phase) (o outcome, err error) {
	o.work, err = r.workDuring(ctx, func() error {
		return cmp.Or(timed(&o.elapsed, func() error { return c.run(ctx, p.marking) }), c.flush(ctx), sleep(ctx, p.drain))
	})
	for _, stint := range c.stints {
		o.marks += float64(stint.Marks)
	}
	return o, err
}

func (r *rig) timeFirstEventQuery(ctx context.Context, results *report, plan TrackerPlan, seats *exactSet) error {
	want := sparseSet(plan.Events.usersOf(0, takenIn(seats))).count()
	first, read, err := r.firstAnswers(ctx, coldProcesses, []aggregator.Option{aggregator.WithPrefix(plan.Namespace)}, exactly(want), func(agg *aggregator.Aggregator) counter {
		return countEventWith(agg, eventName(0), aggregator.Between(plan.Since, time.Time{}))
	})
	if err != nil {
		return fmt.Errorf("a first query: %w", err)
	}
	figures := results.table("A process's first query, just after the others have flushed", column{"mean", inSeconds}, column{"longest", inSeconds}, column{"read", inBytes})
	figures.add("the count of one event over the whole run", mean(first.latencies), quantile(first.latencies, 1), read.bytes)
	return nil
}
