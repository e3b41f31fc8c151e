// Package config holds an aggregator's settings and their defaults. It is
// apart from package aggregator so that aggregatortest can set the clock.
package config

import (
	"context"
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Config is what the options of package aggregator set.
type Config struct {
	Log    *zap.Logger
	Prefix string
	// A zone or a retention that is not set is adopted from the namespace.
	Zone                             *time.Location
	KeepMinutes, KeepHours, KeepDays time.Duration

	FlushInterval time.Duration
	MaxBuffer     int64
	MaxNames      int
	MaxEvents     int
	CacheBytes    int64
	SpoolDir      string
	// NamesFitMemory lowers MaxNames to what suits Redis's memory limit.
	NamesFitMemory bool
	AllowEviction  bool

	Bridged                    bool
	BridgePrefix, BridgeFormat string

	Clock       Clock
	Connections Connections
	// OnConsumers, if set, is given the aggregator's consumers of arrivals. Only aggregatortest sets it.
	OnConsumers func(Consumers)

	// Only the sidecar sets these. SpoolPool is a folder of spools that processes share, in place of SpoolDir.
	SpoolPool string
	// Pending is marks of an earlier run to deliver, and Record puts marks on disk once they are delivered.
	Pending []buffer.Entry
	Record  func([]buffer.Entry) error
	// Resumes makes a restore carry on from its backup, as a data folder does at each start.
	Resumes bool
}

// Consumers lets a test wait for the calls of Arrivals. It is a consumer.Pool.
type Consumers interface {
	Await(ctx context.Context, count int) error
	Drain() (drained bool)
}

// Default returns the settings that apply without options.
func Default() Config {
	return Config{
		Log:            standardErrorLog(),
		Prefix:         "rollcall",
		FlushInterval:  time.Second,
		MaxBuffer:      256 << 20,
		MaxNames:       10_000_000,
		NamesFitMemory: true,
		MaxEvents:      10_000,
		CacheBytes:     64 << 20,
		Clock:          machineClock{},
		Connections:    defaultConnections(),
	}
}

// standardErrorLog writes warnings and errors as JSON lines.
func standardErrorLog() *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339TimeEncoder
	encoding.EncodeDuration = zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), zap.WarnLevel)
	return zap.New(core).Named("rollcall")
}

// Keep returns the retention that was asked for, with 0 for a tier that was not set.
func (c Config) Keep() calendar.Keep {
	return calendar.Keep{c.KeepMinutes, c.KeepHours, c.KeepDays}
}
