package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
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
	tinyLoad  = " --processes 2 --goroutines 2 --users 500 --spread 20000 --duration 30ms"
	tinyMarks = "marks --flush 20ms,10ms" + tinyLoad
)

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
