package api

// The routes of the dashboard's page and of its static files. They hold no data.
const (
	DashboardRoute      = "/"
	DashboardFilesRoute = "/dashboard/*file"
)

// SimulatedKey is the Gin context key by which the demo tells GET /v1/status
// that its users are made up.
type SimulatedKey struct{}
