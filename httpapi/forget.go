package httpapi

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"
)

const stillErasing = "the erase is not finished; it goes on in the background, and is safe to repeat"

// forget refuses the parameter "event" too: whoever sends it expects the user to stay in other events.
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
	// Neither the time limit nor a client that hangs up may leave the user half erased.
	ctx := c.Request.Context()
	var eraseErr error
	if err := await(ctx, func() { eraseErr = a.agg.Forget(context.WithoutCancel(ctx), id) }); err != nil {
		return fmt.Errorf("%w; %s", err, stillErasing)
	}
	if eraseErr != nil {
		return eraseErr
	}
	c.Status(http.StatusNoContent)
	return nil
}
