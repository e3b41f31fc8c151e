// Package httpapi connects an aggregator to Gin. [Track] and [Heartbeat] mark
// the app's own users; [Register] mounts the routes that mark and query by ID.
package httpapi

import (
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

const marksPath = "/v1/marks"

// Register mounts the HTTP API on router, which may be an engine or a group
// with any base path. The routes list and mark any user and authenticate
// nobody: put the app's own access check on the group.
func Register(router gin.IRoutes, agg *aggregator.Aggregator) {
	api := api{agg}
	router.POST(marksPath, handle(api.markMany))
	// A wildcard, because most engines decode %2F before they route.
	router.POST(marksPath+"/*id", handle(api.markOne))
	router.POST("/v1/flush", handle(api.flush))
	router.GET("/v1/active", handle(api.list))
	router.GET("/v1/active/count", handle(api.count))
	router.POST("/v1/active/check", handle(api.check))
	router.GET("/healthz", api.health)
	router.GET("/readyz", api.readiness)
}

type api struct {
	agg *aggregator.Aggregator
}

// handle adapts a route that either writes its reply or returns why it cannot.
func handle(route func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := route(c); err != nil {
			wire.Refuse(c, err)
		}
	}
}
