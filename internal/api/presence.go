package api

import "time"

// Counts answers GET /v1/counts. AsOf is set when max_age allowed an older answer.
type Counts struct {
	Counts map[string]int `json:"counts"`
	AsOf   string         `json:"as_of,omitempty"`
	Coverage
}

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
	IDs      []string  `json:"ids"`
	More     bool      `json:"more"`
	Warnings []Warning `json:"warnings,omitempty"`
}

// Change is who has joined and who has left since the event before.
type Change struct {
	Joined   []string  `json:"joined"`
	Left     []string  `json:"left"`
	Count    int       `json:"count"`
	AsOf     string    `json:"as_of"`
	Warnings []Warning `json:"warnings,omitempty"`
}
