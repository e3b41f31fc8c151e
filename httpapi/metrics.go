package httpapi

import (
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/metrics"
)

// metricsRoute has a registry of its own, and so leaves an app's global one alone.
func metricsRoute(agg *aggregator.Aggregator) func(*gin.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(agg), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return func(c *gin.Context) error {
		// Gathering takes no context, so the request can only stop waiting for it.
		var gathered prometheus.GathererFunc
		if err := await(c.Request.Context(), func() { gathered = returning(registry.Gather()) }); err != nil {
			return err
		}
		gatherers := prometheus.Gatherers{gathered}
		// Only the request tells of the listener, so its counts are in a registry of their own.
		if counts := statsDCounts(c.Request.Context()); counts != nil {
			listener := prometheus.NewRegistry()
			listener.MustRegister(statsDCollector(counts))
			gatherers = append(gatherers, listener)
		}
		promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{}).ServeHTTP(c.Writer, c.Request)
		return nil
	}
}

func returning[T any](value T, err error) func() (T, error) {
	return func() (T, error) { return value, err }
}
