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
	"github.com/rollcall/rollcall/internal/config"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	userHeader      = "X-User"
	userKey         = "user"
)

type site int

const (
	appSite   site = iota // a Gin app with authentication
	emptySite             // the sidecar's route, with a handler that does nothing
	sidecarSite
)

// WebPlan describes an HTTP server to another process.
type WebPlan struct {
	Site     site
	RedisURL string
	Tracker  TrackerPlan // without a Method, nobody is marked
	Now      time.Time   // if set, the sidecar's clock stands at this time
	StatsD   []string    // where the sidecar takes sets
}

// WebServer serves HTTP in a child process, on the parent's orders.
type WebServer struct {
	stop   func(context.Context) error
	statsD string
}

// Start replies with the address once the server listens.
func (w *WebServer) Start(plan WebPlan, address *string) (err error) {
	gin.SetMode(gin.ReleaseMode)
	if plan.Site == sidecarSite {
		*address, err = w.startSidecar(plan)
	} else {
		*address, err = w.startGin(plan)
	}
	return err
}

// StatsDAddress replies with where the sidecar takes sets.
func (w *WebServer) StatsDAddress(_ none, address *string) error {
	*address = w.statsD
	return nil
}

// Stop finishes open requests and delivers what is held back.
func (w *WebServer) Stop(_ none, _ *none) error { return w.stop(context.Background()) }

func (w *WebServer) startGin(plan WebPlan) (string, error) {
	engine := gin.New()
	flush := func(context.Context) error { return nil }
	if plan.Site == appSite {
		engine.Use(authenticate)
	}
	if plan.Tracker.Method != "" {
		rdb, err := newClient(plan.RedisURL)
		if err != nil {
			return "", err
		}
		t, err := plan.Tracker.open(context.Background(), rdb)
		if err != nil {
			return "", err
		}
		engine.Use(trackWith(t))
		flush = t.flush
	}
	engine.GET("/page", func(c *gin.Context) { c.String(http.StatusOK, "ok") })
	engine.POST("/v1/marks/*id", func(*gin.Context) {})

	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: engine}
	go func() { _ = server.Serve(listener) }() // a failure shows as wrk's errors
	w.stop = func(ctx context.Context) error { return errors.Join(server.Shutdown(ctx), flush(ctx)) }
	return listener.Addr().String(), nil
}

func authenticate(c *gin.Context) {
	id, err := strconv.ParseInt(c.GetHeader(userHeader), 10, 64)
	if err != nil {
		c.AbortWithStatus(http.StatusUnauthorized)
		return
	}
	c.Set(userKey, id)
}

func trackWith(t tracker) gin.HandlerFunc {
	if ours, ok := t.(*rollcallTracker); ok {
		return httpapi.Track(ours.agg, httpapi.FromContext(userKey))
	}
	return func(c *gin.Context) {
		// Not the request's context: a user who hangs up was still active.
		if err := t.mark(context.Background(), user{number: uint32(c.GetInt64(userKey))}); err != nil {
			c.AbortWithStatus(http.StatusServiceUnavailable)
		}
	}
}

func (w *WebServer) startSidecar(plan WebPlan) (string, error) {
	options := []aggregator.Option{aggregator.WithPrefix(plan.Tracker.Namespace)}
	if !plan.Now.IsZero() {
		options = append(options, func(c *config.Config) { c.Clock = config.NewManualClock(plan.Now) })
	}
	core, logged := observer.New(zap.InfoLevel)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		done <- sidecar.Run(ctx, sidecar.Config{
			Listen: anyLoopbackPort, Redis: sidecar.RedisConfig{URL: plan.RedisURL}, ShutdownTimeout: time.Minute, Log: zap.New(core),
			Aggregator: options, StatsD: sidecar.StatsDConfig{Addresses: plan.StatsD},
		})
	}()
	w.stop = func(context.Context) error {
		cancel()
		return <-done
	}
	// The sidecar tells its port only to its log.
	for timeout := time.After(time.Minute); ; {
		for _, entry := range logged.FilterMessage("listening").All() {
			for _, earlier := range logged.FilterMessageSnippet("taking StatsD").All() {
				w.statsD = fmt.Sprint(earlier.ContextMap()["address"])
			}
			return fmt.Sprint(entry.ContextMap()["address"]), nil
		}
		select {
		case err := <-done:
			return "", fmt.Errorf("starting the sidecar: %w", err)
		case <-timeout:
			return "", errors.New("the sidecar did not log its address within a minute")
		case <-time.After(pollPause):
		}
	}
}
