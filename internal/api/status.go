package api

import (
	"cmp"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/rollcall/rollcall/aggregator"
)

// ServerStatus answers GET /v1/status. Totals run from the start of the process.
type ServerStatus struct {
	Version string    `json:"version"`
	Store   StoreKind `json:"store"`

	// Zone, UTCOffset, Keep and Format are absent until Redis has answered once.
	Zone      string `json:"zone,omitempty"`
	UTCOffset string `json:"utc_offset,omitempty"` // the zone's at present, such as "UTC-08:00"
	Keep      *Keep  `json:"keep,omitempty"`
	Format    int    `json:"format,omitempty"`
	Now       string `json:"now"`

	// Simulated is set by a demo, whose users are made up.
	Simulated bool `json:"simulated,omitempty"`

	RedisReachable bool   `json:"redis_reachable"`
	Trouble        string `json:"trouble,omitempty"`
	// RedisTrouble is why Redis cannot be read or takes no marks. Trouble may also lie elsewhere, as with the spool.
	RedisTrouble string `json:"redis_trouble,omitempty"`

	// Shortfalls may lack those of the namespace while Usage is absent.
	Shortfalls []aggregator.Shortfall `json:"shortfalls,omitempty"`

	// Usage is absent unless Redis answers promptly.
	Usage *Usage `json:"usage,omitempty"`
	// ArrivalGroups is likewise, and is also absent if the Redis user may not read them.
	ArrivalGroups []ArrivalGroup `json:"arrival_groups,omitempty"`

	PendingMarks         int     `json:"pending_marks"`
	PendingBytes         int64   `json:"pending_bytes"`
	OldestPendingSeconds float64 `json:"oldest_pending_seconds"`
	Refusing             bool    `json:"refusing"`

	LastFlush     string `json:"last_flush,omitempty"`
	FailedFlushes uint64 `json:"failed_flushes"`
	Repairs       uint64 `json:"repairs"`
	SpoolBytes    int64  `json:"spool_bytes"`

	// Connections counts the open ones that an app which embeds the routes has from Connect.
	Connections       int    `json:"connections,omitempty"`
	ConnectionTrouble string `json:"connection_trouble,omitempty"`

	// Refused counts the marks that were not stored. Every code is listed, even at zero.
	Refused map[Code]uint64 `json:"refused"`
	// RefusedRequests counts the requests to any route that got an error. Codes at zero are left out.
	RefusedRequests map[Code]uint64 `json:"refused_requests"`

	Warnings []aggregator.Warning `json:"warnings,omitempty"`

	// StatsD is absent without a listener.
	StatsD *StatsDCounts `json:"statsd,omitempty"`
}

// Usage is what the whole namespace holds, beside this server's limits.
type Usage struct {
	Names             int     `json:"names"`
	MaxNames          int     `json:"max_names"`
	Events            int     `json:"events"`
	MaxEvents         int     `json:"max_events"`
	Erases            *int    `json:"erases,omitempty"`             // absent if the Redis user may not count them
	ConnectionHolders *int    `json:"connection_holders,omitempty"` // likewise
	UnfoldedBytes     int64   `json:"unfolded_bytes"`
	UnfoldedSeconds   float64 `json:"unfolded_seconds"`
	EvictedAt         string  `json:"evicted_at,omitempty"`
}

// Keep is how long each tier is kept, in durations such as "2h" and "400d".
type Keep struct {
	Minutes string `json:"minutes"`
	Hours   string `json:"hours"`
	Days    string `json:"days"`
}

// StatsDCounts is what the sidecar's StatsD listener has received since the start.
type StatsDCounts struct {
	Datagrams uint64 `json:"datagrams"`
	Marks     uint64 `json:"marks"`
	// Ignored counts the lines of other metric types, or of events that are not listed.
	Ignored uint64 `json:"ignored"`
	// Refused counts by cause. List every cause, even at zero, so that an alert sees the first increase.
	Refused map[string]uint64 `json:"refused"`
	// Dropped counts the datagrams that the kernel dropped. It is nil where the system does not tell.
	Dropped *uint64 `json:"dropped,omitempty"`
}

// Version returns rollcall's version, also inside an app that embeds it.
var Version = sync.OnceValue(func() string {
	const unknown = "(devel)"
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	own := strings.TrimSuffix(reflect.TypeFor[Hosting]().PkgPath(), "/internal/api")
	for _, module := range append([]*debug.Module{&build.Main}, build.Deps...) {
		if module.Path == own {
			return cmp.Or(module.Version, unknown)
		}
	}
	return unknown
})
