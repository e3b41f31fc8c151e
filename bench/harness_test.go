package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

func TestMain(m *testing.M) {
	if isChild() {
		serveParent()
		return
	}
	os.Exit(m.Run())
}

const (
	tinyLoad    = " --processes 2 --goroutines 2 --users 500 --spread 20000 --duration 30ms"
	tinyMarks   = "marks --flush 20ms,10ms" + tinyLoad
	tinyCPU     = "cpu" + tinyLoad
	tinyHTTP    = "http --users 500 --bulk-users 2000 --spread 20000 --connections 2 --rounds 1 --duration 1s"
	tinyStatsD  = "statsd --users 500 --spread 20000 --connections 2 --rounds 1 --duration 1s --rate 100"
	tinyCounts  = "counts --per-minute 20 --spread 20000 --flushes 3 --duration 30ms --pack-wait 0s"
	tinyNames   = "names --active 1000 --users 500 --per-minute 5 --pack-wait 0s"
	tinyHistory = "history --days 58 --per-day 50 --spread 500 --arrivals 100 --flushes 2 --rows 100 --duration 30ms --pack-wait 0s"
	tinyLimits  = "limits --days 5 --per-day 200 --spread 20000 --duration 50ms --idle 600ms"
	tinyEvents  = "events --processes 2 --goroutines 2 --events 5 --per-event 4 --audience 10 --spread 20000 --days 5" +
		" --rate 500 --first 30ms --warm-up 30ms --steady 30ms --drain 20ms --pack-wait 0s"
	tinyFleet    = "fleet --aggregators 3 --round-trip 2ms --users 50 --spread 20000 --duration 100ms"
	tinySizing   = "sizing --per-minute 5 --spread 20000 --events 5 --per-event 4 --uuids 100 --pack-wait 0s"
	tinyPresence = "presence --processes 2 --goroutines 2 --spread 20000 --flush 20ms --rate 2000 --users 300 --crowd 1000 --followers 2 --probes 10" +
		" --events 20 --per-event 6 --flushes 2 --listeners 20 --brief 60ms --duration 100ms"
	tinyOperating = "operating --events 4 --users 60 --days 10 --erased 10 --pack-wait 0s"
	tinyScale     = "scale --per-minute 5 --spread 20000 --hours 4 --pack-wait 0s"
)

func needWrk(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("wrk"); err != nil {
		t.Skip("wrk is not on PATH")
	}
}

// plant marks a user behind a suite's back.
func plant(t *testing.T, rdb *redis.Client, namespace string, at time.Time, event string, id uint32) {
	t.Helper()
	agg, err := aggregator.New(rdb, aggregator.WithLogger(zap.NewNop()), aggregator.WithPrefix(namespace), func(c *config.Config) { c.Clock = config.NewManualClock(at) })
	if err == nil {
		err = cmp.Or(agg.MarkBatch(aggregator.Marks{Event: event, IDs: idsOfNumbers(id)}), agg.Close(t.Context()))
	}
	if err != nil {
		t.Fatal(err)
	}
}

type finished struct {
	code           int
	stdout, stderr string
	dir            string
}

var announcedPrefix = regexp.MustCompile(`keys start with (\S+)`)

// progressWatcher acts when a run announces its prefix, which is before it writes any key.
type progressWatcher struct {
	bytes.Buffer
	onPrefix func(string)
}

func (w *progressWatcher) Write(line []byte) (int, error) {
	if match := announcedPrefix.FindSubmatch(line); match != nil && w.onPrefix != nil {
		w.onPrefix(string(match[1]))
	}
	return w.Buffer.Write(line)
}

func bench(t *testing.T, commandLine string, onPrefix func(string), more ...string) finished {
	t.Helper()
	dir := t.TempDir()
	var stdout bytes.Buffer
	stderr := progressWatcher{onPrefix: onPrefix}
	code := run(t.Context(), append(append(strings.Fields(commandLine), "--out", dir), more...), &stdout, &stderr)
	return finished{code, stdout.String(), stderr.String(), dir}
}

func (f finished) mustExit(t *testing.T, code int, saying string) {
	t.Helper()
	if f.code != code || !strings.Contains(f.stdout+f.stderr, saying) {
		t.Fatalf("exit code %d, want %d and the words %q:\n%s%s", f.code, code, saying, f.stdout, f.stderr)
	}
}

func (f finished) file(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

type savedReport struct {
	Tables  []table
	Targets []target
}

// report fails the test unless the run succeeded.
func (f finished) report(t *testing.T, suite string) savedReport {
	t.Helper()
	f.mustExit(t, 0, "== "+suite)
	var saved savedReport
	if err := json.Unmarshal(f.file(t, suite+".json"), &saved); err != nil {
		t.Fatal(err)
	}
	return saved
}
