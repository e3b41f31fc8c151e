package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/demo"
	"github.com/rollcall/rollcall/internal/ident"
)

// maxHeaderBytes has room for the URL of a stream of the most IDs, each of the
// greatest length and with every byte percent-encoded, and 64 KiB for the rest.
const maxHeaderBytes = api.MaxStreamIDs*(len("&id=")+3*ident.MaxIDBytes) + 64<<10

func newServer(handler http.Handler, hosting *api.Hosting, log *zap.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return hosting.Context() },
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       readLimit,
		WriteTimeout:      replyLimit,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          zap.NewStdLog(log),
	}
}

// serve returns once there is a reason to stop; the server is then still open.
func serve(ctx context.Context, server *http.Server, listener net.Listener, agg *aggregator.Aggregator, cfg Config) error {
	// Where Redis is up, a conflict stops the server before it has accepted a mark.
	firstErr := checkSettings(ctx, agg, cfg.store(), firstCheckTimeout, cfg.Log)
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
	cfg.Log.Info("listening", where...)

	if firstErr != nil && ctx.Err() == nil {
		cfg.Log.Warn("Redis does not answer yet; marks wait and queries fail until it does", zap.Error(firstErr))
		if conflict := awaitSettings(running, agg, cfg.store(), cfg.Log); conflict != nil {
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
func drain(ctx context.Context, server *http.Server, hosting *api.Hosting) error {
	if err := server.Shutdown(ctx); err != nil {
		return err
	}
	idle := make(chan struct{})
	go func() {
		hosting.Background.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("an erase or another operation may be unfinished, so repeat any that was not confirmed: %w",
			ctx.Err())
	}
}

// shutDown runs lastSteps in order, between the last request and the last flush.
func shutDown(
	ctx context.Context, server *http.Server, hosting *api.Hosting, agg *aggregator.Aggregator,
	lastSteps []func(context.Context) error, cfg Config,
) error {
	// Requests get half of the time, so that a stalled client cannot use up the last flush's time.
	began := time.Now()
	draining, cancelDraining := context.WithTimeout(ctx, cfg.ShutdownTimeout/2)
	defer cancelDraining()
	if err := drain(draining, server, hosting); err != nil {
		cfg.Log.Warn("cutting off requests that did not finish in time", zap.Error(err))
		_ = server.Close()
	}
	left := cfg.ShutdownTimeout - time.Since(began)

	// The steps have no time limit: giving up on a save would lose the same as being killed during it.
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
		cfg.Log.Warn("stopped with marks in the spool; "+
			"the next sidecar with the same --redis, --prefix and folder delivers them",
			zap.String("folder", cmp.Or(cfg.Spool, cfg.Data)), zap.Int64("bytes", spooled))
		return nil
	}
	cfg.Log.Info("stopped with no marks pending")
	return nil
}

// serveDemo is serve, after simulated history and beside simulated traffic.
func serveDemo(
	ctx context.Context, server *http.Server, listener net.Listener, agg *aggregator.Aggregator, cfg Config,
) error {
	cfg.Log.Info("simulating users and their history for --demo")
	// It takes seconds at most, so a signal can wait for it and is then a clean stop.
	simulation, err := demo.Seed(context.WithoutCancel(ctx), agg, time.Now())
	if err != nil {
		return fmt.Errorf("simulating history for --demo: %w", err)
	}
	var traffic sync.WaitGroup
	defer traffic.Wait()
	live, stop := context.WithCancel(ctx)
	defer stop()
	traffic.Go(func() { simulation.Run(live) })
	return serve(ctx, server, listener, agg, cfg)
}

func labelSimulated(c *gin.Context) { c.Set(api.SimulatedKey{}, true) }
