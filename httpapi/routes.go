// Package httpapi connects an aggregator to Gin. [Track] and [Heartbeat] mark
// the app's own users, and [Presence] shows them who is there. [Register] mounts
// the routes for administrators, and [RegisterOperations] those for operators.
package httpapi

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// Register is for administrators and trusted services only: whoever reaches its routes can
// list, mark and erase any user of any event. For the app's own signed-in users, use [Presence].
//
// It mounts the HTTP API on router, which may be an engine or a group with any
// base path, and the dashboard at that base path. The routes authenticate
// nobody: put a check that the caller is an administrator on the group.
//
// A write that a browser sends from another origin is refused with 403, so a
// session cookie is a safe access check. Each call of Register bounds its own
// heavy queries and large bodies; a request over a bound gets 429.
//
// A request that is still waiting for Redis shortly before the server's
// WriteTimeout gets 503. On routes that wait for Redis, the time allowed for
// writing the reply is counted anew from the reply's start.
//
// The streams of GET /v1/active/changes and /v1/export outlast the server's time limits, and
// end by themselves when [http.Server.Shutdown] begins or the aggregator is closed. Where middleware
// hides the connection, as gin-contrib/gzip does, they end cleanly just before the WriteTimeout.
func Register(router gin.IRoutes, agg *aggregator.Aggregator) {
	h := newHandlers(agg)
	page := handle(func(c *gin.Context) error { return serveDashboardFile(c, "/index.html") })
	special := map[string]gin.HandlerFunc{
		"mark":               sameOrigin(h.markMany),
		"markOne":            sameOrigin(h.markOne),
		"flush":              sameOrigin(withTimeLimit(stillPending, h.flush)),
		"updateSession":      sameOrigin(withTimeLimit(checkRedis, h.updateSession)),
		"endSession":         sameOrigin(withTimeLimit(checkRedis, h.endSession)),
		"changes":            sameOrigin(h.changes),
		"segment":            sameOrigin(withTimeLimit(askForLess, h.segment)),
		"export":             sameOrigin(h.export),
		"forget":             sameOrigin(h.forget),
		"takeArrivals":       sameOrigin(h.takeArrivals),
		"deleteArrivalGroup": sameOrigin(withTimeLimit(checkRedis, h.deleteArrivalGroup)),
		"status":             sameOrigin(withTimeLimit(checkRedis, h.status)),
		"metrics":            handle(withTimeLimit(checkRedis, metricsRoute(agg))),
		"openAPI":            handle(openAPIRoute()),
		"health":             h.health,
		"readiness":          h.readiness,
		"dashboard":          page,
		"dashboardFiles":     handle(func(c *gin.Context) error { return serveDashboardFile(c, c.Param("file")) }),
	}
	for _, route := range api.Routes {
		if route.Scope != api.OperatorScope {
			h.mount(router, &route, special)
		}
	}
	// The page adds the last slash itself. A redirect would lose a prefix that a proxy has renamed.
	group, isGroup := router.(interface{ BasePath() string })
	if isGroup && group.BasePath() != "/" {
		router.GET(".", page) // the base path without a last slash
	}
}

// RegisterOperations mounts the routes that change or copy a whole namespace,
// which [Register] leaves out: erasing many users, dropping an event,
// changing retention, reclaiming names, backup and restore. Later releases may add others
// of that kind. They authenticate nobody, so let only operators reach router.
//
// They outlast the server's time limits, unless middleware wraps the response writer
// without an Unwrap method. A change goes on to its end if the client hangs up.
func RegisterOperations(router gin.IRoutes, agg *aggregator.Aggregator) {
	h := newHandlers(agg)
	special := map[string]gin.HandlerFunc{
		"forgetMany":     sameOrigin(withoutTimeLimit(h.forgetMany)),
		"dropEvent":      sameOrigin(withoutTimeLimit(h.dropEvent)),
		"changeSettings": sameOrigin(withoutTimeLimit(h.changeSettings)),
		"reclaim":        sameOrigin(withoutTimeLimit(h.reclaim)),
		"backup":         sameOrigin(h.backup),
		"restore":        sameOrigin(withoutTimeLimit(h.restore)),
	}
	for _, route := range api.Routes {
		if route.Scope == api.OperatorScope {
			h.mount(router, &route, special)
		}
	}
}

// mount serves a query by its row of the table, and any other route by its handler in special.
func (h handlers) mount(router gin.IRoutes, route *api.Route, special map[string]gin.HandlerFunc) {
	handler := special[route.ID]
	if route.Query != nil {
		handler = h.queryHandler(route)
	}
	if handler == nil {
		panic("httpapi: the route " + route.ID + " has neither a Query nor a handler")
	}
	router.Handle(route.Method, route.Path, handler)
	if route.AlsoTakesGET() {
		router.GET(route.Path, withBodyFromQuery(handler))
	}
}

func openAPIRoute() func(*gin.Context) error {
	build := sync.OnceValues(api.OpenAPI)
	return func(c *gin.Context) error {
		document, err := build()
		if err != nil {
			return err
		}
		c.Data(http.StatusOK, "application/yaml", document)
		return nil
	}
}

// handlers is what the routes of one call of Register or RegisterOperations share.
type handlers struct {
	agg *aggregator.Aggregator

	gate         gate
	counts       *countGate // separate, so that long lists cannot make a count fail as busy
	exports      gate       // separate, since each lasts as long as its client takes
	largeBodies  *semaphore.Weighted
	arrivalWaits *semaphore.Weighted

	shutdowns *shutdowns
	measured  *atomic.Pointer[measurement] // for the status
}

func newHandlers(agg *aggregator.Aggregator) handlers {
	return handlers{
		agg:          agg,
		gate:         newGate(),
		counts:       newCountGate(),
		exports:      newGate(),
		largeBodies:  semaphore.NewWeighted(largeBodiesBytes),
		arrivalWaits: semaphore.NewWeighted(maxArrivalWaits),
		measured:     new(atomic.Pointer[measurement]),
		shutdowns:    &shutdowns{serving: map[*http.Server]context.Context{}},
	}
}

var crossOrigin = http.NewCrossOriginProtection()

// sameOrigin is handle, but refuses a POST or DELETE that another origin's page sent.
func sameOrigin(route func(*gin.Context) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		if crossOrigin.Check(c.Request) != nil {
			return api.Errorf(api.Forbidden, "a web page from another origin (%.100q) may not call this route; "+
				"call it from your server", c.GetHeader("Origin"))
		}
		return route(c)
	})
}

// handle adapts a route that either writes its reply or returns why it cannot.
func handle(route func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := route(c); err != nil {
			api.Refuse(c, err)
		}
	}
}
