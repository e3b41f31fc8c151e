package main

import (
	"bytes"
	"cmp"
	"context"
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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	if isChild() {
		serveParent()
		return
	}
	os.Exit(m.Run())
}

const tinyTuner = "--flush 20ms,10ms --processes 2 --goroutines 2 --users 500 --spread 20000 --duration 30ms"

// intruder is a user whom no tiny run marks.
const intruder = 900_000

// plantInRollcall marks the intruder in a run's namespace, without the run knowing.
func plantInRollcall(ctx context.Context, rdb *redis.Client, prefix string, at time.Time) error {
	stopClock := func(c *config.Config) { c.Clock = config.NewManualClock(at) }
	agg, err := aggregator.New(rdb, aggregator.WithPrefix(prefix+":rollcall"), aggregator.WithLogger(zap.NewNop()), stopClock)
	if err != nil {
		return err
	}
	return cmp.Or(agg.Mark(intruder), agg.Close(ctx))
}

// wantFailureAfter plants a wrong key just before a run, and wants the run to fail and to remove its keys.
func wantFailureAfter(t *testing.T, commandLine, saying string, plant func(rdb *redis.Client, prefix string) error) {
	t.Helper()
	server := redistest.Real(t)
	rdb := server.Client()
	done := bench(t, commandLine, func(prefix string) {
		if err := plant(rdb, prefix); err != nil {
			t.Error(err)
		}
	}, "--redis", server.URL())
	done.mustExit(t, exitFailure, saying)
	if left, err := rdb.Keys(t.Context(), "*").Result(); err != nil || len(left) > 0 {
		t.Errorf("the failed run left %q, error %v", left, err)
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
	printed  bytes.Buffer
	onPrefix func(string)
}

func (w *progressWatcher) Write(line []byte) (int, error) {
	if match := announcedPrefix.FindSubmatch(line); match != nil && w.onPrefix != nil {
		w.onPrefix(string(match[1]))
	}
	return w.printed.Write(line)
}

func bench(t *testing.T, commandLine string, onPrefix func(string), more ...string) finished {
	t.Helper()
	dir := t.TempDir()
	var stdout bytes.Buffer
	stderr := progressWatcher{onPrefix: onPrefix}
	code := run(t.Context(), append(append(strings.Fields(commandLine), "--out", dir), more...), &stdout, &stderr)
	return finished{code, stdout.String(), stderr.printed.String(), dir}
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
