package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"
)

const (
	statsDLead = 5 // times the rate of one HTTP request a mark
	// packedBytes is what DogStatsD's clients put in a UDP datagram.
	packedBytes = 1432
	anyUDPPort  = "udp://" + anyLoopbackPort
)

type statsDSuite struct {
	Users       int           `default:"100000" help:"Users whom the marks go through in turn."`
	Spread      int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Connections int           `default:"64" help:"Connections that wrk keeps open."`
	Rounds      int           `default:"5" help:"Interleaved rounds, of which the median counts."`
	Duration    time.Duration `default:"2s" help:"One contender's time in one round, in whole seconds."`
	Rate        int           `default:"10000" help:"Marks a second while a client's CPU is measured."`
}

func (*statsDSuite) name() string { return "statsd" }

func (s *statsDSuite) check() error {
	return cmp.Or(wholeSeconds(s.Duration), fitsSpread("--users", s.Users, s.Spread),
		positive("--connections", s.Connections), positive("--rounds", s.Rounds), positive("--rate", s.Rate), checkWrk())
}

func (s *statsDSuite) run(ctx context.Context, r *rig, results *report) error {
	if err := s.measureListener(ctx, r, results); err != nil {
		return err
	}
	return s.measureClients(ctx, r, results)
}

func (r *rig) statsDSocket() string { return "unixgram://" + filepath.Join(r.tempDir, "statsd") }

// statsDRacer is one way to send datagrams, and what each round gave.
type statsDRacer struct {
	title, address string
	datagrams      playlist
	pace           func() float64 // marks a second in this round; nil is full speed
	rates          []float64
	sent, lost     int
}

func (s *statsDSuite) measureListener(ctx context.Context, r *rig, results *report) error {
	ids := distinctIDs(s.Users, s.Spread, 0)
	linesEach := packedBytes / len(statsDLines([]uint32{uint32(s.Spread - 1)}))
	packed, single, requests := newPlaylist(ids, linesEach, statsDLines), newPlaylist(ids, 1, statsDLines), newPlaylist(ids, 1, markOne)
	web := &httpSuite{Connections: s.Connections, Duration: s.Duration}
	overHTTP := &racer{title: "HTTP, one mark a request"}
	overUnix := &statsDRacer{title: "Unix socket, full speed", address: r.statsDSocket(), datagrams: packed}
	latest := func(rates *[]float64, times float64) func() float64 {
		return func() float64 { return times * (*rates)[len(*rates)-1] }
	}
	racers := []*statsDRacer{
		overUnix,
		{title: fmt.Sprintf("UDP, at %dx HTTP's rate", statsDLead), address: anyUDPPort, datagrams: packed, pace: latest(&overHTTP.rates, statsDLead)},
		{title: "UDP, at the Unix socket's rate", address: anyUDPPort, datagrams: packed, pace: latest(&overUnix.rates, 1)},
		{title: "UDP, full speed", address: anyUDPPort, datagrams: packed},
		{title: "UDP, one line a datagram, at HTTP's rate", address: anyUDPPort, datagrams: single, pace: latest(&overHTTP.rates, 1)},
	}
	for round := range s.Rounds {
		r.progress("statsd, round %d/%d", round+1, s.Rounds)
		rate, err := web.serveRound(ctx, r, sidecarSite, viaRollcall, requests)
		if err != nil {
			return fmt.Errorf("%s: %w", overHTTP.title, err)
		}
		overHTTP.rates = append(overHTTP.rates, rate)
		for _, each := range racers {
			if err := each.round(ctx, r, s.Duration); err != nil {
				return fmt.Errorf("%s: %w", each.title, err)
			}
		}
	}

	figures := results.table(fmt.Sprintf("The listener: %d rounds of %v, %d lines a datagram", s.Rounds, s.Duration, linesEach),
		column{"marks taken/s", inNumber}, column{"against HTTP", inTimes}, column{"lost", inFraction})
	figures.add(overHTTP.title, median(overHTTP.rates), 1, unmeasured)
	lead := func(each *statsDRacer) float64 { return (&racer{rates: each.rates}).against(overHTTP) }
	for _, each := range racers {
		figures.add(each.title, median(each.rates), lead(each), float64(each.lost)/float64(each.sent))
	}
	results.note("Every datagram was either taken or counted as dropped. The users were checked in each round without a loss.")
	results.atLeast("StatsD on a Unix socket / "+overHTTP.title, lead(overUnix), statsDLead)
	results.atMostIn(inNumber, "marks lost on the Unix socket", float64(overUnix.lost), 0)
	return nil
}

func (each *statsDRacer) round(ctx context.Context, r *rig, duration time.Duration) error {
	server, err := r.startStatsD(ctx, each.address)
	if err != nil {
		return err
	}
	defer server.kill()
	var rate float64
	if each.pace != nil {
		rate = each.pace()
	}
	began := time.Now()
	datagrams, marks, err := server.send(ctx, each.datagrams, rate, duration)
	if err != nil {
		return err
	}
	counts, err := server.awaitDatagrams(ctx, datagrams)
	if err != nil {
		return err
	}
	each.rates = append(each.rates, float64(counts.Marks)/time.Since(began).Seconds())
	each.sent, each.lost = each.sent+marks, each.lost+marks-int(counts.Marks)

	if int(counts.Datagrams) < datagrams { // nobody knows whom the dropped ones held
		server.kill()
		return r.removeKeys(ctx, server.plan.Namespace+":*")
	}
	var want exactSet
	for _, users := range each.datagrams.users[:min(datagrams, len(each.datagrams.users))] {
		want.addNumbers(users)
	}
	return server.stopAndVerify(ctx, r, &want)
}

func (s *statsDSuite) measureClients(ctx context.Context, r *rig, results *report) error {
	figures := results.table(fmt.Sprintf("A Go client at %s marks a second", withCommas(s.Rate)), column{"CPU per mark", inSeconds}, column{"against SETBIT", inTimes})
	var setbit float64
	for _, m := range []method{viaSetbitCalls, viaSetbitPipeline, viaSidecarRequests, viaStatsDUDP, viaStatsDUnix, viaRollcall} {
		r.progress("statsd, a client's CPU: %s", m)
		cpu, err := s.clientCPU(ctx, r, m)
		if err != nil {
			return fmt.Errorf("%s: %w", m, err)
		}
		setbit = cmp.Or(setbit, cpu)
		figures.add(m.String(), cpu, cpu/setbit)
	}
	results.note("A client's CPU is its whole process's, on Linux only, and includes keeping the pace, which is most of the last row.")
	return nil
}

func (s *statsDSuite) clientCPU(ctx context.Context, r *rig, m method) (float64, error) {
	l := load{traffic: TrafficPlan{Users: s.Users, Spread: s.Spread}, fleet: Fleet{Processes: 1, Goroutines: 8}}
	plan := r.planTracker(m, defaultFlushInterval)
	verify := func(want *exactSet) error { _, err := r.verifyAndRemove(ctx, plan, want); return err }
	if listenOn, needsSidecar := map[method]string{viaSidecarRequests: anyUDPPort, viaStatsDUDP: anyUDPPort, viaStatsDUnix: r.statsDSocket()}[m]; needsSidecar {
		server, err := r.startStatsD(ctx, listenOn)
		if err != nil {
			return 0, err
		}
		defer server.kill()
		plan.HTTP, plan.StatsD = server.address, server.statsD
		verify = func(want *exactSet) error { return server.stopAndVerify(ctx, r, want) }
	}
	c := &crew{stints: make([]Stint, 1)}
	defer c.kill()
	if err := c.start(ctx, WorkerPlan{RedisURL: r.redisURL, Tracker: plan, Traffic: l.traffic, Fleet: l.fleet, Rate: s.Rate}); err != nil {
		return 0, err
	}
	before := c.workers[0].cpuSecondsSoFar()
	if err := cmp.Or(c.run(ctx, time.Duration(s.Rounds)*s.Duration), c.flush(ctx)); err != nil {
		return 0, err
	}
	used := c.workers[0].cpuSecondsSoFar() - before
	c.kill()
	var want exactSet
	c.addMarked(&want, l)
	return used / float64(c.stints[0].Marks), verify(&want)
}
