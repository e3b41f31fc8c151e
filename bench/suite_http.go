package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

type httpSuite struct {
	Users       int           `default:"100000" help:"Users whom the one-user requests go through in turn."`
	BulkUsers   int           `default:"1000000" help:"Users whom the 1,000-ID requests go through in turn."`
	Spread      int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Connections int           `default:"64" help:"Connections that wrk keeps open."`
	Rounds      int           `default:"5" help:"Interleaved rounds, of which the median counts."`
	Duration    time.Duration `default:"2s" help:"One contender's time in one round, in whole seconds."`
}

func (*httpSuite) name() string { return "http" }

func (s *httpSuite) check() error {
	if s.BulkUsers%batchSize != 0 {
		return fmt.Errorf("--bulk-users is %d: use a multiple of %d", s.BulkUsers, batchSize)
	}
	return cmp.Or(wholeSeconds(s.Duration), fitsSpread("--users", s.Users, s.Spread), fitsSpread("--bulk-users", s.BulkUsers, s.Spread),
		positive("--connections", s.Connections), positive("--rounds", s.Rounds), checkWrk())
}

// racer is one contender, and the users a second that it reached in each round.
type racer struct {
	title string
	round func() (float64, error)
	rates []float64
}

// against is the median of the rounds' ratios, which cancels a slow spell of the machine.
func (a *racer) against(b *racer) float64 {
	ratios := make([]float64, len(a.rates))
	for i := range ratios {
		ratios[i] = a.rates[i] / b.rates[i]
	}
	return median(ratios)
}

func (s *httpSuite) run(ctx context.Context, r *rig, results *report) error {
	ids := distinctIDs(s.Users, s.Spread, 0)
	views, singles := newPlaylist(ids, 1, pageView), newPlaylist(ids, 1, markOne)
	bulk := newPlaylist(distinctIDs(s.BulkUsers, s.Spread, 0), batchSize, markMany)
	served := func(title string, at site, m method, p playlist) *racer {
		return &racer{title: title, round: func() (float64, error) { return s.serveRound(ctx, r, at, m, p) }}
	}
	var (
		bare        = served("bare Gin", appSite, "", views)
		tracked     = served("Gin with Track", appSite, viaRollcall, views)
		calls       = served("Gin with "+viaSetbitCalls.String(), appSite, viaSetbitCalls, views)
		pipeline    = served("Gin with "+viaSetbitPipeline.String(), appSite, viaSetbitPipeline, views)
		empty       = served("an empty Gin handler", emptySite, "", singles)
		sidecarOne  = served("sidecar, one mark a request", sidecarSite, viaRollcall, singles)
		sidecarBulk = served("sidecar, 1,000 IDs a request", sidecarSite, viaRollcall, bulk)
		direct      = &racer{title: "pipelined SETBIT straight to Redis", round: func() (float64, error) { return s.directRound(ctx, r) }}
	)
	racers := []*racer{bare, tracked, calls, pipeline, empty, sidecarOne, sidecarBulk, direct}
	if err := s.race(r, racers); err != nil {
		return err
	}

	figures := results.table(fmt.Sprintf("Users a second: %d rounds of %v, %d connections", s.Rounds, s.Duration, s.Connections),
		column{"median", inNumber}, column{"slowest", inNumber}, column{"fastest", inNumber})
	for _, each := range racers {
		figures.add(each.title, median(each.rates), slices.Min(each.rates), slices.Max(each.rates))
	}
	results.note("Each round has a new server process and empty keys. Requests go through %s users in turn, and those of 1,000 IDs through %s.",
		withCommas(s.Users), withCommas(s.BulkUsers))
	results.note("Each ratio is the median of the rounds' own ratios.")
	target := func(ours, peer *racer, goal float64) {
		results.atLeast(ours.title+" / "+peer.title, ours.against(peer), goal)
	}
	target(tracked, bare, 0.95)
	target(tracked, calls, 3)
	target(tracked, pipeline, 3)
	target(sidecarOne, empty, 0.85)
	target(sidecarBulk, direct, 3)
	return nil
}

func (s *httpSuite) race(r *rig, racers []*racer) error {
	order := slices.Clone(racers)
	for round := range s.Rounds {
		for _, each := range order {
			r.progress("http, round %d/%d: %s", round+1, s.Rounds, each.title)
			rate, err := each.round()
			if err != nil {
				return fmt.Errorf("%s: %w", each.title, err)
			}
			each.rates = append(each.rates, rate)
		}
		slices.Reverse(order) // so that nobody always goes first
	}
	return nil
}

func (s *httpSuite) serveRound(ctx context.Context, r *rig, at site, m method, p playlist) (float64, error) {
	server, err := startChild()
	if err != nil {
		return 0, err
	}
	defer server.kill()
	plan := WebPlan{Site: at, RedisURL: r.redisURL, Tracker: r.planTracker(m, defaultFlushInterval)}
	address, err := ask[string](ctx, server, "WebServer.Start", plan)
	if err != nil {
		return 0, err
	}
	totals, err := r.runWrk(ctx, address, p, s.Connections, s.Duration)
	if err != nil {
		return 0, err
	}
	rate := totals.requestsPerSecond() * float64(len(p.users[0]))
	if m == "" {
		return rate, nil
	}
	want, err := p.sentUsers(ctx, address, totals.Begun, s.Connections)
	if err != nil {
		return 0, err
	}
	if err := tell(ctx, server, "WebServer.Stop", none{}); err != nil {
		return 0, err
	}
	server.kill()
	_, err = r.verifyAndRemove(ctx, plan.Tracker, want)
	return rate, err
}

func (s *httpSuite) directRound(ctx context.Context, r *rig) (float64, error) {
	o, err := r.measure(ctx, load{
		method: viaSetbitBatches, flushInterval: defaultFlushInterval, duration: s.Duration,
		traffic: TrafficPlan{Users: s.BulkUsers, Spread: s.Spread},
		fleet:   Fleet{Processes: 1, Goroutines: 8}, // enough pipelines in flight to keep Redis busy
	})
	return o.marksPerSecond(), err
}
