// Package sidecar runs the HTTP API as a server of its own, for services that
// cannot embed the aggregator.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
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
		return errors.New("--demo runs only on the embedded Redis, so that simulated users never mix with real ones; remove --redis and --spool, or --demo")
	case cfg.Demo && cfg.Data != "":
		return errors.New("--demo keeps nothing, so that simulated users never mix with real ones; remove --data, or --demo")
	case cfg.Spool != "" && cfg.Redis.URL == "":
		return errors.New("--spool needs --redis, since the embedded store is never down; --data names the folder that keeps it")
	}
	return cfg.StatsD.check()
}

func (cfg Config) store() api.Store {
	switch {
	case cfg.Redis.URL != "":
		return api.RedisStore
	case cfg.Data != "":
		return api.FolderStore
	}
	return api.EphemeralStore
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
		if folder, err = openDataFolder(cfg.Data); err != nil {
			return err
		}
		defer folder.close()
		warnOfOtherPools(cfg.Data, "", cfg.Log)
		// Nothing that could write the file exists until all of it is loaded.
		if options, err = folder.load(ctx, rdb, options, cfg.Log); err != nil {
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
	door := newDoor(cfg, exposureOf(listener.Addr()))
	run := serve
	if cfg.Demo {
		run, door = serveDemo, append(door, labelSimulated)
	}
	server := newServer(withOneLeadingSlash(newEngine(agg, door, cfg.Log)), cfg.Log)
	hosting := api.HostingOf(server.BaseContext(nil))
	hosting.Store = cfg.store()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var lastSteps []func(context.Context) error
	if len(statsDSockets) > 0 {
		lastSteps = append(lastSteps, startStatsD(statsDSockets, agg, cfg, hosting, stop))
	}
	if folder != nil {
		saver := startSaver(agg, folder, cmp.Or(cfg.SaveInterval, DefaultSaveInterval), cfg.Log)
		hosting.Changed, lastSteps = saver.afterChange, append(lastSteps, saver.close)
	}
	serveErr := run(ctx, server, listener, agg, cfg.Log)
	return errors.Join(serveErr, shutDown(context.WithoutCancel(ctx), server, agg, lastSteps, cfg))
}

// unlessStopped drops an error that a signal has caused.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func newServer(handler http.Handler, log *zap.Logger) *http.Server {
	hosting := &api.Hosting{WorkLimit: workLimit}
	return &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return hosting.Context() },
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       readLimit,
		WriteTimeout:      replyLimit,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          zap.NewStdLog(log),
	}
}

// serve returns once there is a reason to stop; the server is then still open.
func serve(ctx context.Context, server *http.Server, listener net.Listener, agg *aggregator.Aggregator, log *zap.Logger) error {
	// Where Redis is up, a conflict stops the server before it has accepted a mark.
	store := api.StoreOf(server.BaseContext(nil))
	firstErr := checkSettings(ctx, agg, store, firstCheckTimeout, log)
	if errors.Is(firstErr, aggregator.ErrConflict) {
		return firstErr
	}

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(fmt.Errorf("serving HTTP: %w", server.Serve(listener))) }()
	where := []zap.Field{zap.Stringer("address", listener.Addr())}
	if exposureOf(listener.Addr()) != toLocalPrograms {
		where = append(where, zap.String("dashboard", "http://"+listener.Addr().String()+"/"))
	}
	log.Info("listening", where...)

	if firstErr != nil && ctx.Err() == nil {
		log.Warn("Redis does not answer yet; marks wait and queries fail until it does", zap.Error(firstErr))
		if conflict := awaitSettings(running, agg, store, log); conflict != nil {
			return conflict
		}
	}
	if conflict := awaitConflict(running, agg); conflict != nil {
		return conflict
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// drain waits for the open requests, and then for the operations that outlived theirs.
func drain(ctx context.Context, server *http.Server) error {
	if err := server.Shutdown(ctx); err != nil {
		return err
	}
	idle := make(chan struct{})
	go func() {
		api.HostingOf(server.BaseContext(nil)).Background.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("an erase or another operation may be unfinished, so repeat any that was not confirmed: %w", ctx.Err())
	}
}

// shutDown runs lastSteps in order, between the last request and the last flush.
func shutDown(ctx context.Context, server *http.Server, agg *aggregator.Aggregator, lastSteps []func(context.Context) error, cfg Config) error {
	// Requests get half, so that a stalled client cannot use up the last flush's time.
	began := time.Now()
	draining, cancelDraining := context.WithTimeout(ctx, cfg.ShutdownTimeout/2)
	defer cancelDraining()
	if err := drain(draining, server); err != nil {
		cfg.Log.Warn("cutting off requests that did not finish in time", zap.Error(err))
		_ = server.Close()
	}
	left := cfg.ShutdownTimeout - time.Since(began)

	// They have no time limit: giving up on a save would lose the same as being killed during it.
	var stepsErr error
	for _, step := range lastSteps {
		stepsErr = errors.Join(stepsErr, step(ctx))
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	if err := errors.Join(stepsErr, agg.Close(ctx)); err != nil {
		return err
	}
	if spooled := agg.Stats().SpoolBytes; spooled > 0 {
		cfg.Log.Warn("stopped with marks in the spool; the next sidecar with the same --redis, --prefix and folder delivers them",
			zap.String("folder", cmp.Or(cfg.Spool, cfg.Data)), zap.Int64("bytes", spooled))
		return nil
	}
	cfg.Log.Info("stopped with no marks pending")
	return nil
}
