// Package metrics reports an aggregator to Prometheus. It reads the
// aggregator's own totals at each scrape, and so adds nothing to a mark.
package metrics

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	activeWindow = 5 * time.Minute
	// The limits keep a scrape short, and cheap for Redis across a fleet.
	maxListedEvents = 100
	queryPatience   = 2 * time.Second
)

// NewCollector returns a collector for an app's own registry:
//
//	prometheus.MustRegister(metrics.NewCollector(agg))
//
// It reports the users of the last five minutes for the default event and the
// given ones. With none given, it reports every named event as long as there
// are at most 100. A figure that cannot be had is left out, never reported as 0.
// An invalid event name fails the registration.
func NewCollector(agg *aggregator.Aggregator, events ...string) prometheus.Collector {
	return &collector{agg: agg, events: slices.Clone(events)}
}

type collector struct {
	agg    *aggregator.Aggregator
	events []string
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, name := range c.events {
		if err := ident.CheckEvent(name); err != nil {
			descriptions <- prometheus.NewInvalidDesc(err)
		}
	}
	descriptions <- namedEvents
	descriptions <- activeUsers
	descriptions <- arrivalGroupInfo
	descriptions <- arrivalsWaiting
	descriptions <- arrivalsUnacknowledged
	descriptions <- arrivalsPosition
	for _, figure := range slices.Concat(figuresOf(aggregator.Stats{}), usageFigures(aggregator.Usage{})) {
		descriptions <- figure.Desc()
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	c.collectNamespace(metrics)
	for _, figure := range figuresOf(c.agg.Stats()) {
		metrics <- figure
	}
}

func (c *collector) collectNamespace(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), queryPatience)
	defer cancel()
	existing, err := c.agg.Events(ctx)
	if err != nil {
		return // rollcall_redis_reachable and the failed queries tell of it
	}
	named := len(existing) - 1
	metrics <- prometheus.MustNewConstMetric(namedEvents, prometheus.GaugeValue, float64(named))
	if usage, err := c.agg.Usage(ctx); err == nil {
		for _, figure := range usageFigures(usage) {
			metrics <- figure
		}
	}
	c.collectArrivalGroups(ctx, metrics)

	names := append([]string{aggregator.DefaultEvent}, c.events...)
	if len(c.events) == 0 && named <= maxListedEvents {
		names = existing
	}
	// Somebody else may have written to the registry.
	names = slices.DeleteFunc(names, func(name string) bool { return ident.CheckEvent(name) != nil })
	// No maximum age, which would have the counts renewed in the background between scrapes.
	counts, err := c.agg.CountEach(ctx, aggregator.Last(activeWindow), names...)
	if err != nil {
		return
	}
	for name, users := range counts.Users {
		metrics <- prometheus.MustNewConstMetric(activeUsers, prometheus.GaugeValue, float64(users), name)
	}
}
