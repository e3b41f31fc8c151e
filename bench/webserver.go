package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/app/sidecar"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	userHeader      = "X-User"
	userKey         = "user"
)

// WebPlan describes an HTTP server to another process.
type WebPlan struct {
	RedisURL     string
	Data         string      // a sidecar's data folder, in place of RedisURL
	Tracker      TrackerPlan // without a Method, nobody is marked
	StatsDSocket string      // the path at which a sidecar takes StatsD, if any
}

// WebServer serves HTTP in a child process, on the parent's orders.
// Each of its Start methods replies with the address once the server listens.
type WebServer struct {
	stop func(context.Context) error
}

// Stop finishes open requests and delivers what is held back.
func (w *WebServer) Stop(_ none, _ *none) error { return w.stop(context.Background()) }

// StartApp starts a Gin app that authenticates each request and marks its user.
// It also has the sidecar's route for a mark, with a handler that does nothing.
func (w *WebServer) StartApp(plan WebPlan, address *string) error {
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.POST("/v1/marks/*id", func(*gin.Context) {})
	engine.Use(authenticate)
	flush, err := useTracking(engine, plan)
	if err != nil {
		return err
	}
	engine.GET("/page", func(c *gin.Context) { c.String(http.StatusOK, "ok") })

	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: engine}
	go func() { _ = server.Serve(listener) }() // a failure shows in the client
	w.stop = func(ctx context.Context) error { return errors.Join(server.Shutdown(ctx), flush(ctx)) }
	*address = listener.Addr().String()
	return nil
}

func authenticate(c *gin.Context) {
	id, err := strconv.ParseInt(c.GetHeader(userHeader), 10, 64)
	if err != nil {
		c.AbortWithStatus(http.StatusUnauthorized)
		return
	}
	c.Set(userKey, id)
}

// useTracking adds the middleware of the plan's method, if it has one.
func useTracking(engine *gin.Engine, plan WebPlan) (flush func(context.Context) error, err error) {
	// This is not the request's context, since a user who hangs up was still active.
	ctx := context.Background()
	rdb, err := newClient(plan.RedisURL)
	if err != nil {
		return nil, err
	}
	switch plan.Tracker.Method {
	case "":
		return doNothing, nil
	case viaRollcall:
		agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(plan.Tracker.Namespace))
		if err != nil {
			return nil, err
		}
		engine.Use(httpapi.Track(agg, httpapi.FromContext(userKey)))
		return agg.Flush, nil
	}
	peer := openPeer(ctx, rdb, plan.Tracker)
	engine.Use(func(c *gin.Context) {
		if err := peer.mark(ctx, user{number: uint32(c.GetInt64(userKey))}); err != nil {
			c.AbortWithStatus(http.StatusServiceUnavailable)
		}
	})
	return peer.flush, nil
}

// StartSidecar starts a sidecar with the default settings.
func (w *WebServer) StartSidecar(plan WebPlan, address *string) error {
	gin.SetMode(gin.ReleaseMode)
	core, logged := observer.New(zap.InfoLevel)
	settings := sidecar.Config{
		Listen:          anyLoopbackPort,
		Redis:           sidecar.RedisConfig{URL: plan.RedisURL},
		Data:            plan.Data,
		ShutdownTimeout: time.Minute,
		Log:             zap.New(core),
		Aggregator:      []aggregator.Option{aggregator.WithPrefix(plan.Tracker.Namespace)},
	}
	if plan.StatsDSocket != "" {
		settings.StatsD.Addresses = []string{"unixgram://" + plan.StatsDSocket}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- sidecar.Run(ctx, settings) }()
	w.stop = func(context.Context) error {
		cancel()
		return <-done
	}

	// The sidecar tells its port only to its log.
	timeout := time.After(time.Minute)
	for {
		if entries := logged.FilterMessage("listening").All(); len(entries) > 0 {
			*address = fmt.Sprint(entries[0].ContextMap()["address"])
			return nil
		}
		select {
		case err := <-done:
			return fmt.Errorf("starting the sidecar: %w", err)
		case <-timeout:
			return errors.New("the sidecar did not log its address within a minute")
		case <-time.After(pollPause):
		}
	}
}
