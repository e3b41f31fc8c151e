package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/app/importer"
)

// tuner is the default command. It sends an operator's traffic through rollcall at several flush
// intervals and through each peer, and reports what each costs and how soon another process sees a mark.
type tuner struct {
	Processes  int             `default:"4" help:"Processes; requests go round-robin over them."`
	Goroutines int             `default:"8" help:"Goroutines that mark in each process."`
	Users      int             `default:"1000000" help:"Distinct users."`
	Spread     int             `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Skew       float64         `default:"1" help:"Zipf exponent: the nth busiest user sends 1/n^skew of the busiest one's requests. 0 is even."`
	Rate       int             `default:"0" help:"Marks a second over all processes. 0 is full speed."`
	Duration   time.Duration   `default:"4s" help:"How long each contender marks. Make it several of the longest flush interval."`
	Flush      []time.Duration `default:"100ms,250ms,1s,2s" help:"Flush intervals to sweep."`
	Replay     string          `placeholder:"FILE" help:"Take the requests from a CSV log: once, in order of time, paced by --rate."`
	IDColumn   string          `placeholder:"NAME" help:"The log's column of user IDs."`
	TimeColumn string          `placeholder:"NAME" help:"The log's column of times."`
}

func (t *tuner) check() error {
	switch {
	case t.Rate < 0:
		return fmt.Errorf("--rate is %d: use marks a second, or 0 for full speed", t.Rate)
	case len(t.Flush) == 0:
		return errors.New("--flush is empty: list intervals such as 100ms,1s")
	case t.Replay != "" && (t.IDColumn == "" || t.TimeColumn == ""):
		return fmt.Errorf("--replay %s needs --id-column and --time-column: name them as the log's header does", t.Replay)
	case t.Skew < 0 || math.IsNaN(t.Skew) || math.IsInf(t.Skew, 0):
		return fmt.Errorf("--skew is %v: use 0 for even traffic, or a number above it such as 1", t.Skew)
	case t.Spread < 1 || t.Spread > maxSpread:
		return fmt.Errorf("--spread is %d: use 1 to %d", t.Spread, maxSpread)
	case t.Users > t.Spread:
		return fmt.Errorf("--users needs %d distinct IDs, but --spread is %d: lower the one or raise the other",
			t.Users, t.Spread)
	}
	return cmp.Or(
		positive("--processes", t.Processes),
		positive("--goroutines", t.Goroutines),
		positive("--users", t.Users),
		positive("--duration", t.Duration),
		positive("--flush", slices.Min(t.Flush)),
	)
}

// trial is one line of the tuner's tables: a way of marking, and what it cost.
type trial struct {
	title         string
	method        method
	flushInterval time.Duration
	loadCost
}

func (t *tuner) run(ctx context.Context, bed *testbed, stdout io.Writer) error {
	traffic, description, err := t.planTraffic()
	if err != nil {
		return err
	}
	trials := t.planTrials(traffic)
	for i, each := range trials {
		bed.progress("marks %d/%d: %s", i+1, len(trials), each.title)
		trials[i].loadCost, err = bed.measure(ctx, load{
			method:        each.method,
			flushInterval: each.flushInterval,
			traffic:       traffic,
			fleet:         Fleet{t.Processes, t.Goroutines},
			rate:          t.Rate,
			duration:      t.Duration,
			withFreshness: true,
		})
		if err != nil {
			return err
		}
	}
	sweep, peers := trials[:len(t.Flush)], trials[len(t.Flush):]

	results := report{
		Suite:   "marks",
		Machine: bed.machine,
		Flags:   t,
		Tables:  []reportTable{serviceTable(description, trials), redisTable(trials), ratioTable(sweep, peers)},
		Notes:   notes(traffic, sweep[len(sweep)-1]),
	}
	results.print(stdout)
	encoded, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		bed.save("marks.svg", drawChart(description, sweep, peers)),
		bed.save("marks.json", append(encoded, '\n')),
	)
}

func (t *tuner) planTraffic() (traffic TrafficPlan, description string, err error) {
	traffic = TrafficPlan{Users: t.Users, Spread: t.Spread, Skew: t.Skew}
	who := fmt.Sprintf("%s users over %s IDs, skew %g", withCommas(t.Users), withCommas(t.Spread), t.Skew)
	if t.Replay != "" {
		traffic.Log, err = readLog(t.Replay, importer.Columns{ID: t.IDColumn, Time: t.TimeColumn})
		who = "a log of " + withCommas(len(traffic.Log)) + " rows"
	}
	pace := "full speed"
	if t.Rate > 0 {
		pace = withCommas(t.Rate) + " marks/s"
	}
	return traffic, fmt.Sprintf("%d processes x %d goroutines, %s, %s", t.Processes, t.Goroutines, who, pace), err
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

// planTrials returns the sweep, shortest interval first, and then the peers.
func (t *tuner) planTrials(traffic TrafficPlan) []trial {
	var trials []trial
	for _, interval := range slices.Sorted(slices.Values(t.Flush)) {
		title := fmt.Sprintf("rollcall, flush %v", interval)
		trials = append(trials, trial{title: title, method: viaRollcall, flushInterval: interval})
	}
	peers := []method{viaSetbitCalls, viaSetbitPipeline, viaZadd, viaPfadd, viaSetbitBatches}
	if !traffic.fitsBitmaps() {
		peers = []method{viaZadd, viaPfadd}
	}
	for _, peer := range peers {
		trials = append(trials, trial{title: peer.String(), method: peer, flushInterval: slices.Min(t.Flush)})
	}
	return trials
}

func serviceTable(description string, trials []trial) reportTable {
	return tabulate("In the service: "+description, trials, []reportColumn{
		{"marks/s", inNumber, trial.marksPerSecond},
		{"mark p50", inSeconds, func(t trial) float64 { return median(t.latencies) }},
		{"mark p99", inSeconds, trial.latencyP99},
		{"seen after, p50", inSeconds, trial.medianDelay},
		{"seen after, max", inSeconds, func(t trial) float64 { return quantile(t.delays, 1) }},
		{"process heap", inBytes, func(t trial) float64 { return t.heap }},
		{"count error", inFraction, func(t trial) float64 { return t.countError }},
	})
}

func redisTable(trials []trial) reportTable {
	return tabulate("In Redis", trials, []reportColumn{
		{"CPU/mark", inSeconds, trial.cpuPerMark},
		{"of a core", inFraction, func(t trial) float64 { return t.work.cpuSeconds / t.elapsed }},
		{"commands/mark", inNumber, func(t trial) float64 { return t.work.commands / t.marks }},
		{"bytes/mark", inBytes, trial.bytesPerMark},
		{"memory", inBytes, func(t trial) float64 { return t.redisMemory }},
	})
}

// ratioTable holds each peer against the trial of the sweep that is nearest to the default flush interval.
func ratioTable(sweep, peers []trial) reportTable {
	ours := slices.MinFunc(sweep, func(a, b trial) int {
		return cmp.Compare((a.flushInterval - defaultFlushInterval).Abs(), (b.flushInterval - defaultFlushInterval).Abs())
	})
	return tabulate(ours.title+", against each peer (above 1x, rollcall is better)", peers, []reportColumn{
		{"marks/s", inTimes, func(peer trial) float64 { return ours.marksPerSecond() / peer.marksPerSecond() }},
		{"mark p99", inTimes, func(peer trial) float64 { return peer.latencyP99() / ours.latencyP99() }},
		{"seen after", inTimes, func(peer trial) float64 { return peer.medianDelay() / ours.medianDelay() }},
		{"Redis CPU/mark", inTimes, func(peer trial) float64 { return peer.cpuPerMark() / ours.cpuPerMark() }},
		{"bytes/mark", inTimes, func(peer trial) float64 { return peer.bytesPerMark() / ours.bytesPerMark() }},
		{"Redis memory", inTimes, func(peer trial) float64 { return peer.redisMemory / ours.redisMemory }},
	})
}

// notes says how to read the tables. longest is the trial with the longest flush interval.
func notes(traffic TrafficPlan, longest trial) []string {
	var notes []string
	if !traffic.fitsBitmaps() {
		notes = append(notes, "The SETBIT peers are left out: the log has IDs that cannot be bit positions.")
	}
	notes = append(notes,
		"Marks/s includes drawing the IDs and the last flush. Mark latency is sampled and includes one reading of the clock.",
		fmt.Sprintf(`"Seen after" is until another process, polling every %v, sees a mark.`, pollPause),
		"Commands include those inside scripts. Memory is of buckets that are still open; "+
			"at full speed a faster contender has stored more users.")
	if longest.elapsed < 2*longest.flushInterval.Seconds() {
		notes = append(notes, fmt.Sprintf("The run was shorter than two flushes of %v, which overstates their cost: "+
			"raise --duration, or slow a log with --rate.", longest.flushInterval))
	}
	return notes
}
