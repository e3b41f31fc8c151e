package sidecar

import (
	"context"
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
)

// serveDemo is serve, after simulated history and beside simulated traffic.
func serveDemo(ctx context.Context, server *http.Server, listener net.Listener, agg *aggregator.Aggregator, log *zap.Logger) error {
	log.Info("simulating users and their history for --demo")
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
	return serve(ctx, server, listener, agg, log)
}

func labelSimulated(c *gin.Context) { c.Set(api.SimulatedKey{}, true) }
