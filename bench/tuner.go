package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/app/importer"
)

// Population is who sends the requests.
type Population struct {
	Users  int     `default:"1000000" help:"Distinct users."`
	Spread int     `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Skew   float64 `default:"1" help:"Zipf exponent: the nth busiest user sends 1/n^skew of the busiest one's requests. 0 is even."`
}

func (p Population) check() error {
	if p.Skew < 0 || math.IsNaN(p.Skew) || math.IsInf(p.Skew, 0) {
		return fmt.Errorf("--skew is %v: use 0 for even traffic, or a number above it such as 1", p.Skew)
	}
	return fitsSpread("--users", p.Users, p.Spread)
}

func (p Population) traffic() TrafficPlan {
	return TrafficPlan{Users: p.Users, Spread: p.Spread, Skew: p.Skew}
}

func (p Population) describe() string {
	return fmt.Sprintf("%s users over %s IDs, skew %g", withCommas(p.Users), withCommas(p.Spread), p.Skew)
}

type marksSuite struct {
	Fleet
	Population
	Rate       int             `default:"0" help:"Marks a second over all processes. 0 is full speed."`
	Duration   time.Duration   `default:"4s" help:"How long each contender marks. Make it several of the longest flush interval."`
	Flush      []time.Duration `default:"100ms,250ms,1s,2s" help:"Flush intervals to sweep."`
	Replay     string          `placeholder:"FILE" help:"Take the requests from a CSV log: once, in order of time, paced by --rate."`
	IDColumn   string          `placeholder:"NAME" help:"The log's column of user IDs."`
	TimeColumn string          `placeholder:"NAME" help:"The log's column of times."`
}

func (*marksSuite) name() string { return "marks" }

func (s *marksSuite) check() error {
	switch {
	case s.Rate < 0:
		return fmt.Errorf("--rate is %d: use marks a second, or 0 for full speed", s.Rate)
	case len(s.Flush) == 0:
		return errors.New("--flush is empty: list intervals such as 100ms,1s")
	case s.Replay != "" && (s.IDColumn == "" || s.TimeColumn == ""):
		return fmt.Errorf("--replay %s needs --id-column and --time-column: name them as the log's header does", s.Replay)
	}
	return cmp.Or(s.Fleet.check(), s.Population.check(), positive("--duration", s.Duration), positive("--flush", slices.Min(s.Flush)))
}

// contender is a load that has been measured.
type contender struct {
	title string
	load
	outcome
}

func (s *marksSuite) run(ctx context.Context, r *rig, results *report) error {
	traffic, description, err := s.planTraffic()
	if err != nil {
		return err
	}
	contenders := s.lineUp(traffic, results)
	for i := range contenders {
		c := &contenders[i]
		r.progress("marks %d/%d: %s", i+1, len(contenders), c.title)
		if c.outcome, err = r.measure(ctx, c.load); err != nil {
			return err
		}
	}
	sweep, peers := contenders[:len(s.Flush)], contenders[len(s.Flush):]
	tabulateMarks(results, description, contenders)
	tabulateRatios(results, sweep, peers)
	if longest := slices.Max(s.Flush); sweep[len(sweep)-1].elapsed < 2*longest.Seconds() {
		results.note("The run was shorter than two flushes of %v, which overstates their cost: raise --duration, or slow a log with --rate.", longest)
	}
	return r.save("marks.svg", drawChart(description, sweep, peers))
}

func (s *marksSuite) planTraffic() (traffic TrafficPlan, description string, err error) {
	traffic, who := s.traffic(), s.describe()
	if s.Replay != "" {
		if traffic.Log, err = readLog(s.Replay, importer.Columns{ID: s.IDColumn, Time: s.TimeColumn}); err != nil {
			return traffic, "", err
		}
		who = "a log of " + withCommas(len(traffic.Log)) + " rows"
	}
	pace := "full speed"
	if s.Rate > 0 {
		pace = withCommas(s.Rate) + " marks/s"
	}
	return traffic, fmt.Sprintf("%d processes x %d goroutines, %s, %s", s.Processes, s.Goroutines, who, pace), nil
}

// lineUp returns the sweep, shortest interval first, and then the peers.
func (s *marksSuite) lineUp(traffic TrafficPlan, results *report) []contender {
	var contenders []contender
	enter := func(title string, m method, interval time.Duration) {
		contenders = append(contenders, contender{title: title, load: load{
			method: m, flushInterval: interval, traffic: traffic, fleet: s.Fleet, rate: s.Rate, duration: s.Duration, withFreshness: true,
		}})
	}
	for _, interval := range slices.Sorted(slices.Values(s.Flush)) {
		enter(fmt.Sprintf("rollcall, flush %v", interval), viaRollcall, interval)
	}
	fitsBitmaps := traffic.fitsBitmaps()
	if !fitsBitmaps {
		results.note("The SETBIT peers are left out: the log has IDs that cannot be bit positions.")
	}
	for _, peer := range []method{viaSetbitCalls, viaSetbitPipeline, viaZadd, viaPfadd, viaSetbitBatches} {
		if fitsBitmaps || !peer.needsNumbers() {
			enter(peer.String(), peer, slices.Min(s.Flush))
		}
	}
	return contenders
}

func tabulateMarks(results *report, description string, contenders []contender) {
	service := results.table("In the service: "+description,
		column{"marks/s", inNumber}, column{"mark p50", inSeconds}, column{"mark p99", inSeconds},
		column{"seen after, p50", inSeconds}, column{"seen after, max", inSeconds},
		column{"process heap", inBytes}, column{"count error", inFraction})
	server := results.table("In Redis",
		column{"CPU/mark", inSeconds}, column{"of a core", inFraction}, column{"commands/mark", inNumber},
		column{"bytes/mark", inBytes}, column{"memory", inBytes})
	for _, c := range contenders {
		service.add(c.title, c.marksPerSecond(), median(c.latencies), quantile(c.latencies, 0.99),
			median(c.freshness), quantile(c.freshness, 1), c.heap, c.countError)
		server.add(c.title, c.cpuPerMark(), c.work.cpuSeconds/c.elapsed, c.work.commands/c.marks, c.work.bytes/c.marks, c.redisMemory)
	}
	results.note("Marks/s includes drawing the IDs and the last flush. Mark latency is sampled and includes one reading of the clock.")
	results.note("\"Seen after\" is until another process, polling every %v, sees a mark.", pollPause)
	results.note("Commands include those inside scripts. Memory is of buckets that are still open; at full speed a faster contender has stored more users.")
}

func tabulateRatios(results *report, sweep, peers []contender) {
	ours := slices.MinFunc(sweep, func(a, b contender) int {
		return cmp.Compare((a.flushInterval - defaultFlushInterval).Abs(), (b.flushInterval - defaultFlushInterval).Abs())
	})
	ratios := results.table(ours.title+", against each peer (above 1x, rollcall is better)",
		column{"marks/s", inTimes}, column{"mark p99", inTimes}, column{"seen after", inTimes},
		column{"Redis CPU/mark", inTimes}, column{"bytes/mark", inTimes}, column{"Redis memory", inTimes})
	for _, peer := range peers {
		ratios.add(peer.title, ours.marksPerSecond()/peer.marksPerSecond(),
			quantile(peer.latencies, 0.99)/quantile(ours.latencies, 0.99), median(peer.freshness)/median(ours.freshness),
			peer.cpuPerMark()/ours.cpuPerMark(), (peer.work.bytes/peer.marks)/(ours.work.bytes/ours.marks), peer.redisMemory/ours.redisMemory)
	}
}

// readLog returns the IDs of a CSV log in order of time.
func readLog(path string, columns importer.Columns) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--replay: %w; name a CSV file with a header row", err)
	}
	defer file.Close()

	var rows []importer.LogRow
	for row, err := range importer.Read(file, importer.Options{Columns: columns}) {
		if err != nil {
			return nil, fmt.Errorf("--replay %s: %w", path, err)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("--replay %s has only a header: name a log with rows", path)
	}
	slices.SortStableFunc(rows, func(a, b importer.LogRow) int { return a.At.Compare(b.At) })
	return mapSlice(rows, func(row importer.LogRow) string { return row.ID }), nil
}
