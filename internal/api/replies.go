// Package api defines the JSON that the HTTP API answers with, so that the
// routes, the sidecar around them and the command-line client agree on it.
package api

// Coverage is the part that every query's reply shares. Times are RFC 3339.
type Coverage struct {
	From     string    `json:"from"`
	To       string    `json:"to"`
	Warnings []Warning `json:"warnings,omitempty"`
}

// Warning qualifies an answer without making it an error.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// RefusedID is an entry of "refused" in the reply to POST /v1/marks?partial=true.
type RefusedID struct {
	Item  int `json:"item"`
	Index int `json:"index"`
	Error
}

// Count answers GET /v1/active/count. AsOf is set when max_age allowed an older answer.
type Count struct {
	Count int    `json:"count"`
	AsOf  string `json:"as_of,omitempty"`
	Coverage
}

// Listing answers GET /v1/active and POST /v1/segment. Count covers all pages.
type Listing struct {
	IDs        []string `json:"ids"`
	Count      int      `json:"count"`
	NextCursor string   `json:"next_cursor,omitempty"`
	Coverage
}

// Presence answers POST /v1/active/check. AsOf is set when max_age allowed an older answer.
type Presence struct {
	Active map[string]bool `json:"active"`
	AsOf   string          `json:"as_of,omitempty"`
	Coverage
}

// Events answers GET /v1/events. Days is nil unless it was asked for.
type Events struct {
	Events []string        `json:"events"`
	Days   map[string]Days `json:"days,omitzero"`
}

// Days is the first and last date on which there are marks.
type Days struct {
	First string `json:"first"`
	Last  string `json:"last"`
}

// Status answers POST /v1/flush and GET /healthz.
type Status struct {
	Status string `json:"status"`
}

// Readiness answers GET /readyz. Error is set while marks are being refused.
type Readiness struct {
	Ready          bool   `json:"ready"`
	RedisReachable bool   `json:"redis_reachable"`
	Error          *Error `json:"error,omitempty"`
}

// Failure is the body of every refusal.
type Failure struct {
	Error *Error `json:"error"`
}
