// Package httpapi connects an aggregator to Gin. [Track] and [Heartbeat] mark
// the app's own users; [Register] mounts the routes that mark and query by ID,
// and [RegisterOperations] those for operators.
package httpapi

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

const marksPath = "/v1/marks"

// Register mounts the HTTP API on router, which may be an engine or a group
// with any base path, and the dashboard at that base path. The routes list,
// mark and erase any user and authenticate nobody: put the app's own access
// check on the group.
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
// end by themselves when [http.Server.Shutdown] begins or the aggregator is closed.
func Register(router gin.IRoutes, agg *aggregator.Aggregator) {
	a := newHandlers(agg)
	router.POST(marksPath, sameOrigin(a.markMany))
	// A wildcard, because most engines decode %2F before they route.
	router.POST(marksPath+"/*id", sameOrigin(a.markOne))
	router.POST("/v1/flush", sameOrigin(inTime(stillPending, a.flush)))
	router.GET("/v1/active", sameOrigin(inTime(askForLess, a.list)))
	router.GET("/v1/active/count", sameOrigin(inTime(askForLess, a.count)))
	router.POST("/v1/active/check", sameOriginQuery(inTime(askForLess, a.withIDs(a.check, "max_age"))))
	router.GET("/v1/active/changes", sameOrigin(a.changes))
	router.GET("/v1/counts", sameOrigin(inTime(askForLess, a.countEach)))
	router.POST("/v1/last-seen", sameOriginQuery(inTime(askForLess, a.withIDs(a.lastSeen))))
	router.GET("/v1/series", sameOrigin(inTime(askForLess, a.series)))
	router.GET("/v1/retention", sameOrigin(inTime(askForLess, a.retention)))
	router.GET("/v1/activity", sameOrigin(inTime(askForLess, a.activity)))
	router.GET("/v1/frequency", sameOrigin(inTime(askForLess, a.frequency)))
	router.GET("/v1/lifecycle", sameOrigin(inTime(askForLess, a.lifecycle)))
	router.POST("/v1/segment", sameOriginQuery(inTime(askForLess, a.segment)))
	router.GET("/v1/export", sameOrigin(a.export))
	router.GET("/v1/events", sameOrigin(inTime(checkRedis, a.events)))
	router.DELETE("/v1/users/*id", sameOrigin(a.forget))
	router.GET("/v1/status", sameOrigin(inTime(checkRedis, a.status)))
	router.GET("/healthz", a.health)
	router.GET("/readyz", a.readiness)
	mountDashboard(router)
	router.GET("/metrics", handle(inTime(checkRedis, metricsRoute(agg))))
	router.GET("/openapi.yaml", a.openAPI)
}

type handlers struct {
	agg *aggregator.Aggregator

	gate        gate
	counts      *countGate // separate, so that long lists cannot make a count fail as busy
	exports     gate       // separate, since each lasts as long as its client takes
	largeBodies *semaphore.Weighted

	framer    *framer
	shutdowns *shutdowns
}

func newHandlers(agg *aggregator.Aggregator) handlers {
	return handlers{
		agg:  agg,
		gate: newGate(), counts: newCountGate(), exports: newGate(), largeBodies: semaphore.NewWeighted(largeBodiesBytes),
		framer: &framer{}, shutdowns: &shutdowns{serving: map[*http.Server]context.Context{}},
	}
}

var crossOrigin = http.NewCrossOriginProtection()

// sameOrigin is handle, but refuses a POST or DELETE that another origin's page sent.
func sameOrigin(route func(*gin.Context) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		if crossOrigin.Check(c.Request) != nil {
			return api.Errorf(api.Forbidden, "a web page from another origin (%.100q) may not call this route; call it from your server", c.GetHeader("Origin"))
		}
		return route(c)
	})
}

// sameOriginQuery is sameOrigin for a query that is sent by POST.
//
// On plain HTTP a browser sends no Sec-Fetch-Site, and a proxy may rewrite the Host that the Origin is
// held against. The dashboard's header then shows the origin: another's page cannot add it unless CORS allows that.
func sameOriginQuery(route func(*gin.Context) error) gin.HandlerFunc {
	checked, unchecked := sameOrigin(route), handle(route)
	return func(c *gin.Context) {
		if c.GetHeader("Rollcall-Page") != "" && c.GetHeader("Sec-Fetch-Site") == "" {
			unchecked(c)
		} else {
			checked(c)
		}
	}
}

// handle adapts a route that either writes its reply or returns why it cannot.
func handle(route func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := route(c); err != nil {
			api.Refuse(c, err)
		}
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
	a := newHandlers(agg)
	router.POST("/v1/forget", sameOrigin(unhurried(a.forgetMany)))
	router.DELETE("/v1/events", sameOrigin(unhurried(a.dropEvent)))
	router.PATCH("/v1/settings", sameOrigin(unhurried(a.changeSettings)))
	router.POST("/v1/reclaim", sameOrigin(unhurried(a.reclaim)))
	router.GET("/v1/backup", sameOrigin(a.backup))
	router.POST("/v1/restore", sameOrigin(unhurried(a.restore)))
}
