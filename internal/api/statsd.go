package api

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
