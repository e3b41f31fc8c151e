package api

// The server-sent events of GET /v1/export, beside TroubleEvent, which ends it early.
const (
	RowsEvent = "rows" // has an ExportRows
	EndEvent  = "end"  // has an ExportEnd
)

// ExportRows is a part of an export. Its edges are those of the whole.
type ExportRows struct {
	Groups []ExportGroup `json:"groups"`
	Coverage
}

// ExportGroup is users of one event in the step that starts at a time.
type ExportGroup struct {
	Time  string   `json:"time"`
	Event string   `json:"event"`
	IDs   []string `json:"ids"`
}

// ExportEnd says that the export is whole, and how many IDs its groups had.
type ExportEnd struct {
	Rows int `json:"rows"`
}
