// Package sidecar runs the HTTP API as a server of its own, for services that
// cannot embed the aggregator.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/statsd"
)

const (
	readLimit  = 10 * time.Second // short, since a stalled body holds memory that others wait for
	workLimit  = 5 * time.Minute  // long, since a big query over a slow link takes minutes
	replyLimit = time.Minute

	// RequestLimit is the longest that a sidecar spends on one request.
	RequestLimit = readLimit + workLimit + replyLimit
)

// Config is what a sidecar needs to run.
type Config struct {
	Listen          string // HOST:PORT or unix:///PATH
	StatsD          StatsDConfig
	Redis           RedisConfig
	Data            string        // a folder for the embedded store, or for the spools of Redis; "" keeps nothing on disk
	Spool           string        // a spool for this process alone, in place of those in Data
	SaveInterval    time.Duration // of Data; 0 is DefaultSaveInterval
	Token           string        // allows everything
	MarkToken       string        // allows only marks
	ReadToken       string        // allows only queries; with no token set, none is asked for
	NoAuth          bool          // allows listening beyond loopback without a token
	Demo            bool          // fills the embedded Redis with simulated users
	ShutdownTimeout time.Duration
	Aggregator      []aggregator.Option
	Log             *zap.Logger
}

func (cfg Config) check() error {
	switch {
	case cfg.Demo && (cfg.Redis.URL != "" || cfg.Spool != ""):
		return errors.New("--demo runs only on the embedded Redis, so that simulated users never mix with real ones; " +
			"remove --redis and --spool, or --demo")
	case cfg.Demo && cfg.Data != "":
		return errors.New("--demo keeps nothing, so that simulated users never mix with real ones; " +
			"remove --data, or --demo")
	case cfg.Spool != "" && cfg.Redis.URL == "":
		return errors.New("--spool needs --redis, since the embedded store is never down; " +
			"--data names the folder that keeps it")
	}
	return cfg.StatsD.check()
}

func (cfg Config) store() api.StoreKind {
	switch {
	case cfg.Redis.URL != "":
		return api.RedisStore
	case cfg.Data != "":
		return api.FolderStore
	}
	return api.EphemeralStore
}

func (cfg Config) hosting() *api.Hosting {
	return &api.Hosting{Store: cfg.store(), WorkLimit: workLimit}
}

// Run serves until ctx ends, then finishes open requests and flushes. It fails if it cannot
// start, if its settings ever conflict with those recorded in Redis, if marks were
// neither delivered nor spooled, or if the last save failed. Redis may be down at first.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.check(); err != nil {
		return err
	}
	listener, err := listen(cfg)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	statsDSockets, err := cfg.StatsD.bind()
	if err != nil {
		return err
	}
	defer closeStatsD(statsDSockets)

	rdb, closeRedis, err := openRedis(cfg.Redis)
	if err != nil {
		return err
	}
	defer closeRedis()

	options := append(slices.Clone(cfg.Aggregator), aggregator.WithLogger(cfg.Log))
	var folder *dataFolder
	switch {
	case cfg.store() == api.EphemeralStore:
		cfg.Log.Warn("running on the embedded store without a data folder: nothing is kept after exit")
	case cfg.store() == api.FolderStore:
		folder, err = openDataFolder(cfg.Data)
		if err != nil {
			return err
		}
		defer folder.close()
		warnOfOtherPools(cfg.Data, "", cfg.Log)
		// Nothing that could write the file exists until all of it is loaded.
		options, err = folder.load(ctx, rdb, options, cfg.Log)
		if err != nil {
			return unlessStopped(ctx, err)
		}
	case cfg.Spool != "":
		options = append(options, aggregator.WithSpool(cfg.Spool))
	case cfg.Data != "":
		warnOfEmbeddedHistory(cfg.Data, cfg.Log)
		options = append(options, withSpoolPool(cfg))
	}
	agg, err := aggregator.New(rdb, options...)
	if err != nil {
		return err
	}
	return runServer(ctx, cfg, listener, statsDSockets, agg, folder)
}

// runServer is the part of Run that follows the start. It closes agg. folder is nil unless it keeps the store.
func runServer(
	ctx context.Context, cfg Config, listener net.Listener, statsDSockets []statsd.Socket,
	agg *aggregator.Aggregator, folder *dataFolder,
) error {
	middleware := accessChecks(cfg, exposureOf(listener.Addr()))
	run := serve
	if cfg.Demo {
		run = serveDemo
		middleware = append(middleware, labelSimulated)
	}
	hosting := cfg.hosting()
	server := newServer(withOneLeadingSlash(newEngine(agg, middleware, cfg.Log)), hosting, cfg.Log)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var lastSteps []func(context.Context) error
	if len(statsDSockets) > 0 {
		lastSteps = append(lastSteps, startStatsD(statsDSockets, agg, cfg, hosting, stop))
	}
	if folder != nil {
		saver := startSaver(agg, folder, cmp.Or(cfg.SaveInterval, DefaultSaveInterval), cfg.Log)
		hosting.Changed = saver.afterChange
		lastSteps = append(lastSteps, saver.close)
	}
	serveErr := run(ctx, server, listener, agg, cfg)
	return errors.Join(serveErr, shutDown(context.WithoutCancel(ctx), server, hosting, agg, lastSteps, cfg))
}

// unlessStopped drops an error that a signal has caused.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}
