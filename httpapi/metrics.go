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
func metricsRoute(agg *aggregator.Aggregator) gin.HandlerFunc {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(agg), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return gin.WrapH(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}
