package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// onlineMinutes is the length of the window in which a user counts as online.
const onlineMinutes = 5

var online = aggregator.Last(onlineMinutes * time.Minute)

type presenceSuite struct {
	Parts []string `default:"has,crowd,joined,counts,streams,watchers" enum:"has,crowd,joined,counts,streams,watchers" help:"What to run, of ${enum}."`
	Fleet
	Spread    int           `default:"10000000" help:"IDs are spread from 0 up to this."`
	Flush     time.Duration `default:"1s" help:"The flush interval, which is also that of the polls."`
	Rate      int           `default:"20000" help:"Marks a second over all processes."`
	Users     int           `default:"100000" help:"Users of the views in has and joined."`
	Crowd     int           `default:"1000000" help:"Users of the view in crowd."`
	Followers int           `default:"4" help:"Processes that follow the crowd."`
	Probes    int           `default:"1000" help:"Marks that joined times."`
	Events    int           `default:"3000" help:"Small events in counts and watchers."`
	PerEvent  int           `default:"20" help:"Online users of each."`
	Flushes   int           `default:"50" help:"Foreign flushes, after each of which the events are counted."`
	Listeners int           `default:"1000" help:"Streams, and watchers."`
	Brief     time.Duration `default:"10s" help:"How long has and joined measure, and crowd without followers."`
	Duration  time.Duration `default:"60s" help:"How long crowd, streams and watchers measure. A minute, so that their windows slide once."`
}

func (*presenceSuite) name() string { return "presence" }

func (s *presenceSuite) check() error {
	const longest = (onlineMinutes - 2) * time.Minute
	if s.Brief+s.Duration > longest {
		return fmt.Errorf("--brief and --duration are %v together: use at most %v, so that no mark of the run leaves the window", s.Brief+s.Duration, longest)
	}
	if s.Listeners > s.Events && slices.Contains(s.Parts, "watchers") {
		return fmt.Errorf("--listeners is %d but --events is %d, and each watcher needs an event: lower the one or raise the other", s.Listeners, s.Events)
	}
	return cmp.Or(s.Fleet.check(), Catalogue{s.Events, s.PerEvent}.check(s.Spread),
		positive("--users", s.Users), fitsSpread("--users", idsPerUser*s.Users, s.Spread), fitsSpread("--crowd", s.Crowd, s.Spread),
		positive("--flush", s.Flush), positive("--rate", s.Rate), positive("--followers", s.Followers), positive("--probes", s.Probes),
		positive("--flushes", s.Flushes), positive("--listeners", s.Listeners), positive("--brief", s.Brief), positive("--duration", s.Duration))
}

func (s *presenceSuite) run(ctx context.Context, r *rig, results *report) error {
	parts := map[string]func(context.Context, *rig, *report) error{
		"has": s.compareHas, "crowd": s.followCrowd, "joined": s.timeJoins,
		"counts": s.countEvents, "streams": s.compareStreams, "watchers": s.compareWatchers,
	}
	for _, part := range s.Parts {
		r.progress("presence: %s", part)
		if err := parts[part](ctx, r, results); err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
	}
	return nil
}

func (s *presenceSuite) smallEvents() SmallEvents {
	return Catalogue{s.Events, s.PerEvent}.over(s.Spread)
}

// scene is a namespace in real time, with processes that mark when they are told to.
type scene struct {
	*crew
	rig       *rig
	plan      WorkerPlan
	followers []*follower
}

// onScene first has past fill the minutes of the window, oldest first.
func (s *presenceSuite) onScene(ctx context.Context, r *rig, plan WorkerPlan, past func(line *timeline, at time.Time) error, work func(*scene) error) error {
	minutes := lastMinutes(onlineMinutes+1, time.Now())
	return r.onTimeline(ctx, minutes[0], func(line *timeline) (err error) {
		for minute := 0; past != nil && minute < len(minutes); minute++ {
			if err := past(line, minutes[minute]); err != nil {
				return err
			}
		}
		plan.RedisURL, plan.Fleet, plan.Tracker.Method = r.redisURL, s.Fleet, viaRollcall
		plan.Tracker.Namespace, plan.Tracker.FlushInterval = line.namespace, s.Flush
		sc := &scene{crew: &crew{stints: make([]Stint, s.Processes)}, rig: r, plan: plan}
		defer sc.kill()
		// The feeder's clock stands still from here on.
		if err = cmp.Or(line.feeder.Close(ctx), sc.start(ctx, plan)); err == nil {
			err = work(sc)
		}
		for _, f := range sc.followers {
			err = errors.Join(err, f.close(ctx))
		}
		return err
	})
}

// follow adds a follower in this process, which is closed with the scene.
func (sc *scene) follow(ctx context.Context) (*follower, error) {
	f, err := openFollower(ctx, sc.plan)
	if err == nil {
		sc.followers = append(sc.followers, f)
	}
	return f, err
}

// markFor has the processes mark and then flush, while meanwhile runs.
func (sc *scene) markFor(ctx context.Context, duration time.Duration, meanwhile func() error) error {
	tasks := []func() error{func() error { return sc.run(ctx, duration) }, meanwhile}
	return cmp.Or(inParallel(len(tasks), func(i int) error { return tasks[i]() }), sc.flush(ctx))
}

func nothing() error { return nil }

// marked adds the requests that the processes have sent so far to a set, and returns it.
func (sc *scene) marked(to *exactSet) *exactSet {
	sc.addMarked(to, load{traffic: sc.plan.Traffic, fleet: sc.plan.Fleet})
	return to
}
