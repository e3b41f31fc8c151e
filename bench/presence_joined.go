package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// phases is how many followers poll at even steps of one interval. A mark's
// delay depends on how a follower's polls happen to lie to the flushes.
const phases = 10

func (s *presenceSuite) timeJoins(ctx context.Context, r *rig, results *report) error {
	present := distinctIDs(s.Users, s.Spread, 0)
	past := func(line *timeline, at time.Time) error { return line.feed(ctx, at, present, 1) }
	newcomers := make([]user, s.Probes)
	for i := range newcomers {
		newcomers[i] = userOf([]string{strconv.Itoa(s.Spread + i), uuidOf(i)}[i%2])
	}
	delays := make([][]float64, phases)
	plan := WorkerPlan{Rate: s.Rate, Traffic: TrafficPlan{Users: s.Users, Spread: s.Spread}}
	err := s.onScene(ctx, r, plan, past, func(sc *scene) error {
		mirrors, err := sc.mirrorsOutOfStep(ctx)
		if err != nil {
			return err
		}
		marked := make([]time.Time, len(newcomers))
		// The traffic outlasts the probes, so that the last flush hurries none of them.
		if err := sc.markFor(ctx, s.Brief+2*s.Flush, func() error { return sc.sendProbes(ctx, newcomers, s.Brief, marked) }); err != nil {
			return err
		}
		flushed, want := time.Now(), setOf(idsOf(newcomers))
		want.addNumbers(present)
		for phase, m := range mirrors {
			if err := m.check(ctx, flushed, want); err != nil {
				return err
			}
			for i, u := range newcomers {
				delays[phase] = append(delays[phase], m.joinedAt(u.String()).Sub(marked[i]).Seconds())
			}
		}
		return nil
	})
	if err == nil {
		s.tabulateJoins(results, delays)
	}
	return err
}

func (sc *scene) mirrorsOutOfStep(ctx context.Context) ([]*mirror, error) {
	mirrors, began, interval := make([]*mirror, phases), time.Now(), sc.plan.Tracker.FlushInterval
	for phase := range mirrors {
		untilPhase := (interval*time.Duration(phase)/phases - time.Since(began)%interval + interval) % interval
		if err := sleep(ctx, untilPhase); err != nil {
			return nil, err
		}
		f, err := sc.follow(ctx)
		if err != nil {
			return nil, err
		}
		if mirrors[phase], err = openMirror(ctx, f); err != nil {
			return nil, err
		}
	}
	return mirrors, nil
}

func (s *presenceSuite) tabulateJoins(results *report, delays [][]float64) {
	var all []float64
	slowest := delays[0]
	for _, some := range delays {
		if all = append(all, some...); quantile(some, 0.99) > quantile(slowest, 0.99) {
			slowest = some
		}
	}
	figures := results.table(fmt.Sprintf("From a mark in another process until joined, with flushes every %v and %s users online", s.Flush, withCommas(s.Users)),
		column{"p50", inSeconds}, column{"p99", inSeconds}, column{"longest", inSeconds})
	figures.add(fmt.Sprintf("%d followers, out of step", phases), median(all), quantile(all, 0.99), quantile(all, 1))
	figures.add("the slowest of them", median(slowest), quantile(slowest, 0.99), quantile(slowest, 1))
	results.atMost("until joined: p99 / the flush interval", quantile(all, 0.99)/s.Flush.Seconds(), 2)
}
