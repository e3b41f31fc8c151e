package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/aggregator"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rollcall_"+name, help, labels, nil)
}

var (
	namedEvents = describe("named_events", "Named events in the namespace.")
	activeUsers = describe("active_users",
		"Users of the last five minutes in the whole namespace: do not sum over processes.", "event")
)

func gauge(name, help string, value float64) prometheus.Metric {
	return prometheus.MustNewConstMetric(describe(name, help), prometheus.GaugeValue, value)
}

func oneIf(isTrue bool) float64 {
	if isTrue {
		return 1
	}
	return 0
}

func counter(name, help string, value uint64) prometheus.Metric {
	return prometheus.MustNewConstMetric(describe(name, help), prometheus.CounterValue, float64(value))
}

func summary(name, help string, count uint64, sum float64) prometheus.Metric {
	return prometheus.MustNewConstSummary(describe(name, help), count, sum, nil)
}

func histogram(name, help string, count uint64, sum time.Duration, durations aggregator.Durations) prometheus.Metric {
	buckets := map[float64]uint64{}
	for bound, within := range durations.AtMost() {
		buckets[bound.Seconds()] = within
	}
	return prometheus.MustNewConstHistogram(describe(name, help), count, sum.Seconds(), buckets)
}

// usageFigures leaves the number of events to namedEvents, which counts pending ones too.
func usageFigures(u aggregator.Usage) []prometheus.Metric {
	return []prometheus.Metric{
		gauge("names", "IDs in the namespace that are not small integers.", float64(u.Names)),
		gauge("max_names", "This process's limit of names.", float64(u.MaxNames)),
		gauge("max_events", "This process's limit of named events.", float64(u.MaxEvents)),
		gauge("journal_unfolded_bytes",
			"Size of the namespace's records that are still to be folded.", float64(u.UnfoldedBytes)),
		gauge("journal_unfolded_seconds",
			"How long this process has known of the oldest record that is still to be folded.", u.UnfoldedAge.Seconds()),
	}
}

// figuresOf returns the same metrics whatever the stats are, so that any stats can describe them.
func figuresOf(s aggregator.Stats) []prometheus.Metric {
	figures := []prometheus.Metric{
		gauge("pending_marks", "Marks that are not yet in Redis.", float64(s.PendingMarks)),
		gauge("pending_bytes", "Heap taken by the pending marks.", float64(s.PendingBytes)),
		gauge("oldest_pending_seconds", "Age of the oldest pending mark.", s.OldestPending.Seconds()),
		gauge("spool_bytes", "Size of the spool.", float64(s.SpoolBytes)),
		gauge("spool_damaged_files", "Spool files that were set aside at the start.", float64(s.DamagedSpoolFiles)),
		gauge("redis_reachable", "1 if Redis answered when it was last asked.", oneIf(s.RedisReachable)),
		gauge("connections", "Open connections that this process has from Connect.", float64(s.Connections)),
		gauge("connections_delivered", "0 while this process's connections are not reaching Redis.", oneIf(s.ConnectionTrouble == nil)),
		counter("flush_failures_total", "Flushes that left marks pending.", s.FailedFlushes),
		counter("packed_pages_total", "Pages of closed buckets that this process has packed.", s.PackedPages),
		counter("repairs_total", "Times that Redis may have lost writes, and recent marks were sent again.", s.Repairs),
		counter("query_failures_total", "Queries that Redis could not answer.", s.FailedQueries),
		summary("flush_marks", "Marks delivered by those flushes.", s.Flushes, float64(s.DeliveredMarks)),
		histogram("flush_latency_seconds",
			"Time taken by flushes that had something to deliver.", s.Flushes, s.FlushTime, s.FlushDurations),
		histogram("query_latency_seconds", "Time taken by queries.", s.Queries, s.QueryTime, s.QueryDurations),
	}
	refused := describe("refused_marks_total", "Marks that were not stored.", "reason")
	for reason, marks := range refusedByReason(s.Refused) {
		figures = append(figures, prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(marks), reason))
	}
	return figures
}

// refusedByReason uses the HTTP API's error codes.
func refusedByReason(refused aggregator.Refused) map[string]uint64 {
	return map[string]uint64{
		"bad_id":         refused.BadID,
		"bad_request":    refused.BadRequest,
		"too_old":        refused.TooOld,
		"in_future":      refused.InFuture,
		"limit_exceeded": refused.LimitExceeded,
		"buffer_full":    refused.BufferFull,
		"shutting_down":  refused.Closed,
	}
}
