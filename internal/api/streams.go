package api

import (
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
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

// Snapshot is some of the users who are there when a stream starts. Its list must stay
// the first field, as must those of Change, since the server writes the IDs into the text.
type Snapshot struct {
	IDs  []string `json:"ids"`
	More bool     `json:"more"`
	// The next three are set only in a stream by event. There More concerns the event, and
	// Reset and Complete mark the first and the last part of all the events' snapshots.
	Event    string               `json:"event,omitempty"`
	Reset    bool                 `json:"reset,omitzero"`
	Complete bool                 `json:"complete,omitzero"`
	Warnings []aggregator.Warning `json:"warnings,omitempty"`
}

// Change is who has joined and who has left since the event before.
type Change struct {
	Joined   []string             `json:"joined"`
	Left     []string             `json:"left"`
	Event    string               `json:"event,omitempty"` // only in a stream by event
	Count    int                  `json:"count"`
	AsOf     time.Time            `json:"as_of"`
	Warnings []aggregator.Warning `json:"warnings,omitempty"`
}

// MaxStreamIDs is how often a request for a stream may give the parameter id.
const MaxStreamIDs = 1000

// CutStreamIDs returns the values of the parameter id, or nil if there is none, and the query string without them.
func CutStreamIDs(rawQuery string) (ids []string, rest string, err error) {
	// This comes first, since the parser refuses a very long list for another reason.
	if given := strings.Count("&"+rawQuery, "&id="); given > MaxStreamIDs {
		return nil, "", tooManyStreamIDs(given)
	}
	values, err := ParseQuery(rawQuery)
	if err != nil {
		return nil, "", err
	}
	ids = values["id"]
	if len(ids) > MaxStreamIDs {
		return nil, "", tooManyStreamIDs(len(ids))
	}
	for _, id := range ids {
		if err := ident.Check(id); err != nil {
			return nil, "", err
		}
	}
	delete(values, "id")
	return ids, values.Encode(), nil
}

func tooManyStreamIDs(given int) error {
	return Errorf(LimitExceeded, "parameter \"id\" is given %d times; give at most %d IDs, or open a second stream",
		given, MaxStreamIDs)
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
