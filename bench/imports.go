package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/cli"
)

// Command runs the rollcall command in a child process.
type Command struct{}

// Run replies with the most memory that the process has taken from the system.
func (*Command) Run(args []string, peakBytes *float64) error {
	var stderr strings.Builder
	if cli.Run(context.Background(), args, io.Discard, &stderr) != 0 {
		return errors.New(stderr.String())
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*peakBytes = float64(stats.Sys)
	return nil
}

func (s *historySuite) compareImports(ctx context.Context, r *rig, results *report) error {
	figures := results.table(fmt.Sprintf("rollcall import of a log of %d days, in time order", monthDays),
		column{"time", inSeconds}, column{"rows/s", inNumber}, column{"importer's memory", inBytes})
	var seconds, bytes [2]float64
	for i, rows := range []int{s.Rows, growth * s.Rows} {
		r.progress("history: importing %s rows", withCommas(rows))
		var err error
		if seconds[i], bytes[i], err = s.measureImport(ctx, r, rows); err != nil {
			return err
		}
		figures.add(withCommas(rows)+" rows", seconds[i], float64(rows)/seconds[i], bytes[i])
	}
	results.atMost("import of 10x the rows: time", seconds[1]/seconds[0], aboutGrowth)
	results.atMost("import of 10x the rows: memory", bytes[1]/bytes[0], flatHeap)
	return nil
}

func (s *historySuite) measureImport(ctx context.Context, r *rig, rows int) (seconds, bytes float64, err error) {
	path, namespace := filepath.Join(r.tempDir, "log.csv"), r.namespace("import")
	truth, err := writeLog(path, rows, s.Spread)
	if err != nil {
		return 0, 0, err
	}
	var children [2]*child
	for i := range children {
		if children[i], err = startChild(); err != nil {
			return 0, 0, err
		}
		defer children[i].kill()
	}
	address, err := ask[string](ctx, children[0], "WebServer.Start", WebPlan{Site: sidecarSite, RedisURL: r.redisURL, Tracker: TrackerPlan{Namespace: namespace}})
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	bytes, err = ask[float64](ctx, children[1], "Command.Run", []string{"import", path, "--server", "http://" + address, "--id-column", "id", "--time-column", "time"})
	seconds = time.Since(began).Seconds()
	children[0].kill() // an import that has ended needs no last flush
	if err != nil {
		return 0, 0, err
	}
	reader, err := openAggregator(ctx, r.rdb, aggregator.WithPrefix(namespace))
	if err != nil {
		return 0, 0, err
	}
	return seconds, bytes, cmp.Or(checkWindow(ctx, reader, aggregator.Period("all"), truth), reader.Close(ctx), r.removeKeys(ctx, namespace+":*"))
}

func writeLog(path string, rows, spread int) (*exactSet, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	const seconds = monthDays * 24 * 60 * 60
	var truth exactSet
	out, start := bufio.NewWriter(file), time.Now().Unix()-seconds
	fmt.Fprintln(out, "id,time")
	for row := range rows {
		u := user{number: uint32(scramble(uint64(row)) % uint64(spread))}
		truth.add(u)
		fmt.Fprintf(out, "%d,%d\n", u.number, start+int64(row)*seconds/int64(rows))
	}
	return &truth, errors.Join(out.Flush(), file.Close())
}
