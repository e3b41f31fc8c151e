package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/aggregator"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rollcall_"+name, help, labels, nil)
}

var (
	refusedMarks  = describe("refused_marks_total", "Marks that were not stored.", "reason")
	flushDuration = describe("flush_duration_seconds", "Time taken by flushes that had something to deliver.")
	flushSize     = describe("flush_marks", "Marks delivered by those flushes.")
	queryDuration = describe("query_duration_seconds", "Time taken by queries.")
	namedEvents   = describe("named_events", "Named events in the namespace.")
	activeUsers   = describe("active_users", "Users of the last five minutes in the whole namespace: do not sum over processes.", "event")
)

// figure is a metric that is one number of the stats.
type figure struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
	value       func(aggregator.Stats) float64
}

func gauge(name, help string, value func(aggregator.Stats) float64) figure {
	return figure{describe(name, help), prometheus.GaugeValue, value}
}

func counter(name, help string, value func(aggregator.Stats) uint64) figure {
	return figure{describe(name, help), prometheus.CounterValue, func(s aggregator.Stats) float64 { return float64(value(s)) }}
}

var figures = []figure{
	gauge("pending_marks", "Marks that are not yet in Redis.",
		func(s aggregator.Stats) float64 { return float64(s.PendingMarks) }),
	gauge("pending_bytes", "Heap taken by the pending marks.",
		func(s aggregator.Stats) float64 { return float64(s.PendingBytes) }),
	gauge("oldest_pending_seconds", "Age of the oldest pending mark.",
		func(s aggregator.Stats) float64 { return s.OldestPending.Seconds() }),
	gauge("spool_bytes", "Size of the spool.",
		func(s aggregator.Stats) float64 { return float64(s.SpoolBytes) }),
	gauge("spool_damaged_files", "Spool files that were set aside at the start.",
		func(s aggregator.Stats) float64 { return float64(s.DamagedSpoolFiles) }),
	gauge("redis_reachable", "1 if Redis answered when it was last asked.",
		func(s aggregator.Stats) float64 {
			if s.RedisReachable {
				return 1
			}
			return 0
		}),
	counter("flush_failures_total", "Flushes that left marks pending.",
		func(s aggregator.Stats) uint64 { return s.FailedFlushes }),
	counter("packed_pages_total", "Pages of closed buckets that this process has packed.",
		func(s aggregator.Stats) uint64 { return s.PackedPages }),
	counter("repairs_total", "Times that Redis may have lost writes, and recent marks were sent again.",
		func(s aggregator.Stats) uint64 { return s.Repairs }),
	counter("query_failures_total", "Queries that Redis could not answer.",
		func(s aggregator.Stats) uint64 { return s.FailedQueries }),
}

// refusedByReason uses the HTTP API's error codes.
func refusedByReason(refused aggregator.Refused) map[string]uint64 {
	return map[string]uint64{
		"bad_id": refused.BadID, "bad_request": refused.BadRequest, "too_old": refused.TooOld, "in_future": refused.InFuture,
		"limit_exceeded": refused.LimitExceeded, "buffer_full": refused.BufferFull, "shutting_down": refused.Closed,
	}
}
