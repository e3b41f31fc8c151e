package aggregator_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestWithoutALoggerTroubleGoesToStandardError(t *testing.T) {
	server := redistest.Mini(t)
	testkit.Must(t, rig.Start(t, server.Client(), zone(t, "Europe/Berlin")).MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))

	// stderrOf returns what an aggregator prints while it tries to deliver a mark.
	stderrOf := func(opts ...aggregator.Option) string {
		file := testkit.Get(os.Create(filepath.Join(t.TempDir(), "stderr")))(t)
		defer file.Close()
		original := os.Stderr
		os.Stderr = file
		agg, err := aggregator.New(server.Client(), opts...)
		os.Stderr = original
		testkit.Must(t, err)
		testkit.Must(t, agg.Mark(2))
		_ = agg.Flush(ctx)
		stop, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_ = agg.Close(stop)
		return string(testkit.Get(os.ReadFile(file.Name()))(t))
	}
	if text := stderrOf(zone(t, "Asia/Tokyo")); !strings.Contains(text, "Europe/Berlin") {
		t.Errorf("a conflict of zones printed %q", text)
	}
	if text := stderrOf(zone(t, "Asia/Tokyo"), aggregator.WithLogger(zap.NewNop())); text != "" {
		t.Errorf("with a logger of its own, it printed %q", text)
	}
	if text := stderrOf(); text != "" {
		t.Errorf("without trouble, it printed %q", text)
	}
}

func TestTheLogGivesTheZonesOffsetAndWarnsOnceOfAReversedSign(t *testing.T) {
	t.Parallel()
	rdb := redistest.Mini(t).Client()
	zone := testkit.Get(time.LoadLocation("Etc/GMT+8"))(t)
	for _, level := range []zapcore.Level{zap.WarnLevel, zap.InfoLevel} {
		core, logs := observer.New(zap.InfoLevel)
		testkit.Get(rig.Start(t, rdb, aggregator.WithZone(zone), aggregator.WithLogger(zap.New(core))).Settings(ctx))(t)
		if said := logs.FilterField(zap.String("utc_offset", "UTC-08:00")).All(); len(said) != 1 || said[0].Level != level {
			t.Errorf("the log has %v, want the offset once at level %v", logs.All(), level)
		}
	}
}
