package httpapi

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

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

// onlyParams is readParams for a route that takes no body.
func (a handlers) onlyParams(c *gin.Context, known ...string) (params, error) {
	p, err := readParams(c.Request.URL.RawQuery, known...)
	if err != nil {
		return nil, err
	}
	return p, a.refuseBody(c.Request)
}

func (a handlers) dropEvent(c *gin.Context) error {
	p, err := a.onlyParams(c, "event")
	if err != nil {
		return err
	}
	name := p.get("event")
	if name == "" {
		return api.Errorf(api.BadRequest, `the parameter "event" is missing; name the event to drop, as in /v1/events?event=review`)
	}
	if err := ident.CheckEvent(name); err != nil {
		return err
	}
	return operate(c, "the drop", func(ctx context.Context) (any, error) { return nil, a.agg.DropEvent(ctx, name) })
}

func (a handlers) reclaim(c *gin.Context) error {
	if _, err := a.onlyParams(c); err != nil {
		return err
	}
	return operate(c, "the reclaim", func(ctx context.Context) (any, error) {
		removed, err := a.agg.Reclaim(ctx)
		return api.Reclaimed{Removed: removed}, err
	})
}
