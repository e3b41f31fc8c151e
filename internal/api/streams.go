package api

import (
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// StreamType is the Content-Type of server-sent events.
const StreamType = "text/event-stream"

// KeepAliveInterval is the longest that a stream is silent. It is well within
// the minute after which proxies give up on a server.
const KeepAliveInterval = 15 * time.Second

// The server-sent events of GET /v1/active/changes.
const (
	SnapshotEvent = "snapshot" // has a Snapshot
	ChangeEvent   = "change"   // has a Change
	TroubleEvent  = "trouble"  // has a Failure
)

// Snapshot is some of the users who are there when a stream starts.
type Snapshot struct {
	IDs      []string             `json:"ids"`
	More     bool                 `json:"more"`
	Warnings []aggregator.Warning `json:"warnings,omitempty"`
}

// Change is who has joined and who has left since the event before.
type Change struct {
	Joined   []string             `json:"joined"`
	Left     []string             `json:"left"`
	Count    int                  `json:"count"`
	AsOf     time.Time            `json:"as_of"`
	Warnings []aggregator.Warning `json:"warnings,omitempty"`
}

// ProgressEvent has a Progress. An operation sends it to a client that accepts StreamType,
// and ends with EndEvent, which has its reply, or with TroubleEvent.
const ProgressEvent = "progress"

// Progress is how far an operation has come, in steps of its own. A Total of 0 is unknown.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// The server-sent events of GET /v1/export, beside TroubleEvent, which ends it early.
const (
	RowsEvent = "rows" // has an aggregator.Exported
	EndEvent  = "end"  // has an ExportEnd
)

// ExportEnd says that the export is whole, and how many IDs its groups had.
type ExportEnd struct {
	Rows int `json:"rows"`
}
