package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

const (
	longestWait = 2 * time.Second
	fleetTick   = 10 * time.Millisecond
	// fleetPatience is how long the last marks are waited for.
	fleetPatience = time.Minute
)

type fleetSuite struct {
	Aggregators int           `default:"200" help:"Aggregators, each with a client of its own. They share this process."`
	RoundTrip   time.Duration `default:"20ms" help:"Their distance from Redis."`
	Users       int           `default:"8000" help:"Distinct users."`
	Spread      int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Rate        int           `default:"1000" help:"Marks a second in all, which go round-robin over the aggregators."`
	Duration    time.Duration `default:"70s" help:"How long they mark. Over a minute, so that a new one begins."`
}

func (*fleetSuite) name() string { return "fleet" }

func (s *fleetSuite) check() error {
	return cmp.Or(positive("--aggregators", s.Aggregators), positive("--round-trip", s.RoundTrip),
		fitsSpread("--users", s.Users, s.Spread), positive("--rate", s.Rate), positive("--duration", s.Duration))
}

func (s *fleetSuite) run(ctx context.Context, r *rig, results *report) error {
	r.progress("fleet: %d aggregators mark for %v", s.Aggregators, s.Duration)
	plan := r.planTracker(viaRollcall, defaultFlushInterval)
	var truth exactSet
	err := r.overLink(slowlink.Config{RoundTrip: s.RoundTrip}, func(redisURL string) error {
		return s.withFleet(ctx, redisURL, plan.Namespace, func(fleet []*aggregator.Aggregator) error {
			var o outcome
			var waited time.Duration
			var err error
			o.work, err = r.workDuring(ctx, func() (err error) { o.marks, waited, err = s.mark(ctx, fleet, &truth); return err })
			s.tabulate(results, fleet, o, waited)
			return err
		})
	})
	if err == nil {
		_, err = r.verifyAndRemove(ctx, plan, &truth)
	}
	return err
}

// withFleet closes the aggregators after work, which delivers what they still hold.
func (s *fleetSuite) withFleet(ctx context.Context, redisURL, namespace string, work func([]*aggregator.Aggregator) error) error {
	clients, fleet := make([]*redis.Client, s.Aggregators), make([]*aggregator.Aggregator, s.Aggregators)
	err := inParallel(len(fleet), func(i int) (err error) {
		// Their flush timers must be out of step, as those of real processes are.
		if err := sleep(ctx, defaultFlushInterval*time.Duration(i)/time.Duration(len(fleet))); err != nil {
			return err
		}
		if clients[i], err = newClient(redisURL); err == nil {
			fleet[i], err = openAggregator(ctx, clients[i], aggregator.WithPrefix(namespace))
		}
		return err
	})
	if err == nil {
		err = work(fleet)
	}
	closing, cancel := context.WithTimeout(ctx, fleetPatience)
	defer cancel()
	return errors.Join(err, inParallel(len(fleet), func(i int) (err error) {
		if fleet[i] != nil {
			err = fleet[i].Close(closing)
		}
		if clients[i] != nil {
			_ = clients[i].Close()
		}
		return err
	}))
}

// mark sends the traffic, and watches until the aggregators have delivered it unprompted.
func (s *fleetSuite) mark(ctx context.Context, fleet []*aggregator.Aggregator, truth *exactSet) (marks float64, waited time.Duration, err error) {
	users, random := distinctIDs(s.Users, s.Spread, 0), rand.New(rand.NewPCG(1, 2))
	for began, sent := time.Now(), 0; ; {
		elapsed := time.Since(began)
		for ; float64(sent) < min(elapsed, s.Duration).Seconds()*float64(s.Rate); sent++ {
			id := users[random.IntN(len(users))]
			if err := fleet[sent%len(fleet)].Mark(int64(id)); err != nil {
				return 0, 0, err
			}
			truth.add(user{number: id})
		}
		pending := 0
		for _, agg := range fleet {
			stats := agg.Stats()
			pending, waited = pending+stats.PendingMarks, max(waited, stats.OldestPending)
		}
		if elapsed >= s.Duration+fleetPatience || (elapsed >= s.Duration && pending == 0) {
			return float64(sent), waited, nil
		}
		if err := sleep(ctx, fleetTick); err != nil {
			return 0, 0, err
		}
	}
}

func (s *fleetSuite) tabulate(results *report, fleet []*aggregator.Aggregator, o outcome, waited time.Duration) {
	var flushes, failed, flushing float64
	for _, agg := range fleet {
		stats := agg.Stats()
		flushes, failed, flushing = flushes+float64(stats.Flushes), failed+float64(stats.FailedFlushes), flushing+stats.FlushTime.Seconds()
	}
	figures := results.table(fmt.Sprintf("%d aggregators, %v from Redis, %s users over %s IDs, %s marks/s for %v",
		s.Aggregators, s.RoundTrip, withCommas(s.Users), withCommas(s.Spread), withCommas(s.Rate), s.Duration),
		column{"marks", inNumber}, column{"flushes", inNumber}, column{"mean flush", inSeconds}, column{"Redis CPU/mark", inSeconds})
	figures.add("rollcall", o.marks, flushes, flushing/flushes, o.cpuPerMark())
	results.note("A mark waits until Redis has acknowledged it. That is sampled every %v, and includes the flush interval of %v.", fleetTick, defaultFlushInterval)
	results.atMostIn(inSeconds, "the longest that a mark waits", waited.Seconds(), longestWait.Seconds())
	results.atMostIn(inNumber, "failed flushes", failed, 0)
}
