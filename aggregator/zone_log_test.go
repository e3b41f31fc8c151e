package aggregator_test

import (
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
