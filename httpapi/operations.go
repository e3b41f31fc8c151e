package httpapi

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

const stillUpgrading = "the upgrade is not finished; it goes on in the background, and is safe to repeat"

// RegisterOperations mounts the routes that change a whole namespace for good,
// which [Register] leaves out: POST /v1/upgrade. Later releases will add others
// of that kind. They authenticate nobody, so let only operators reach router.
func RegisterOperations(router gin.IRoutes, agg *aggregator.Aggregator) {
	api := newAPI(agg)
	router.POST("/v1/upgrade", sameOrigin(inTime(stillUpgrading, api.upgrade)))
}

func (a api) upgrade(c *gin.Context) error {
	p, err := readParams(c, "force")
	if err != nil {
		return err
	}
	force, err := p.boolean("force")
	if err != nil {
		return err
	}
	if err := a.refuseBody(c.Request); err != nil {
		return err
	}
	// A client that hangs up must not leave some lanes open to the first release.
	ctx := c.Request.Context()
	var upgradeErr error
	if err := await(ctx, func() { upgradeErr = a.agg.Upgrade(context.WithoutCancel(ctx), force) }); err != nil {
		return fmt.Errorf("%w; %s", err, stillUpgrading)
	}
	if upgradeErr != nil {
		return upgradeErr
	}
	settings, err := a.agg.Settings(ctx)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, wire.Upgraded{Format: settings.Format})
	return nil
}
