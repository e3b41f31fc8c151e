package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/internal/calendar"
)

var (
	arrivalGroupInfo = describe("arrival_group_info", "The settings of an arrival group.", "group", "event", "gap", "lease")
	arrivalsWaiting  = describe("arrivals_waiting", "Arrivals that have been found, and that no consumer has taken.", "group")

	arrivalsUnacknowledged = describe("arrivals_unacknowledged", "Arrivals that are taken and not acknowledged.", "group")
	arrivalsPosition       = describe("arrivals_position_timestamp_seconds",
		"How far the marks have been searched for arrivals. It stands still while nobody consumes the group.", "group")
)

// collectArrivalGroups reports nothing where the Redis user may not read the groups.
func (c *collector) collectArrivalGroups(ctx context.Context, metrics chan<- prometheus.Metric) {
	groups, err := c.agg.ArrivalGroups(ctx)
	if err != nil {
		return
	}
	for _, group := range groups {
		report := func(description *prometheus.Desc, value float64, moreLabels ...string) {
			labels := append([]string{group.Name}, moreLabels...)
			metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
		}
		report(arrivalGroupInfo, 1, group.Event, calendar.FormatDuration(group.Gap), calendar.FormatDuration(group.Lease))
		report(arrivalsWaiting, float64(group.Waiting))
		report(arrivalsUnacknowledged, float64(group.Unacknowledged))
		if !group.Position.IsZero() {
			report(arrivalsPosition, float64(group.Position.Unix()))
		}
	}
}
