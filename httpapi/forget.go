package httpapi

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"
)

// forget refuses even "event": its sender would expect the other events to be spared.
func (a api) forget(c *gin.Context) error {
	if _, err := readParams(c); err != nil {
		return err
	}
	if err := a.refuseBody(c.Request); err != nil {
		return err
	}
	id, err := pathID(c)
	if err != nil {
		return err
	}
	// A client that hangs up must not leave the user half erased.
	if err := a.agg.Forget(context.WithoutCancel(c.Request.Context()), id); err != nil {
		return err
	}
	c.Status(http.StatusNoContent)
	return nil
}
