package httpapi

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/internal/api"
)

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
		counter("ignored_total", "StatsD lines of other metric types, or of events that are not listed.", counts.Ignored, nil)
		for cause, refused := range counts.Refused {
			counter("refused_total", "StatsD lines, or oversized datagrams, that were refused.", refused, prometheus.Labels{"cause": cause})
		}
		if counts.Dropped != nil {
			counter("dropped_datagrams_total", "Datagrams that the kernel dropped before they were read.", *counts.Dropped, nil)
		}
	}
}
