package httpapi

import (
	"context"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/metrics"
	"github.com/rollcall/rollcall/internal/api"
)

// metricsRoute serves Prometheus metrics. It has a registry of its own, and so leaves an app's global one alone.
func metricsRoute(agg *aggregator.Aggregator) func(*gin.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(agg),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return func(c *gin.Context) error {
		// Gathering takes no context, so the request can only stop waiting for it.
		var gathered prometheus.GathererFunc
		if err := await(c.Request.Context(), func() { gathered = returning(registry.Gather()) }); err != nil {
			return err
		}
		gatherers := prometheus.Gatherers{gathered}
		// The StatsD listener is reached through the request's context, so its counts get a registry for each request.
		if counts := statsDCounts(c.Request.Context()); counts != nil {
			listener := prometheus.NewRegistry()
			listener.MustRegister(statsDCollector(counts))
			gatherers = append(gatherers, listener)
		}
		// Compression is left to an app's middleware, which may take off the header of a body that has it already.
		reply := &wholeReply{ResponseWriter: c.Writer}
		promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(reply, c.Request)
		_, _ = c.Writer.Write(reply.body.Bytes()) // fails only when the client has left
		return nil
	}
}

func returning[T any](value T, err error) func() (T, error) {
	return func() (T, error) { return value, err }
}

// statsDCounts returns nil unless a sidecar with a StatsD listener serves the request.
func statsDCounts(ctx context.Context) *api.StatsDCounts {
	hosting := api.HostingOf(ctx)
	if hosting == nil || hosting.StatsD == nil {
		return nil
	}
	counts := hosting.StatsD()
	if counts.Refused == nil {
		counts.Refused = map[string]uint64{} // an object in JSON, never null
	}
	return &counts
}

func statsDCollector(counts *api.StatsDCounts) prometheus.CollectorFunc {
	return func(metrics chan<- prometheus.Metric) {
		counter := func(name, help string, value uint64, labels prometheus.Labels) {
			description := prometheus.NewDesc("rollcall_statsd_"+name, help, nil, labels)
			metrics <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, float64(value))
		}
		counter("datagrams_total", "Datagrams that the StatsD listener has read.", counts.Datagrams, nil)
		counter("marks_total", "StatsD lines that were taken as marks.", counts.Marks, nil)
		counter("ignored_total", "StatsD lines of other metric types, or of events that are not listed.",
			counts.Ignored, nil)
		for cause, refused := range counts.Refused {
			counter("refused_total", "StatsD lines, or oversized datagrams, that were refused.",
				refused, prometheus.Labels{"cause": cause})
		}
		if counts.Dropped != nil {
			counter("dropped_datagrams_total", "Datagrams that the kernel dropped before they were read.",
				*counts.Dropped, nil)
		}
	}
}
