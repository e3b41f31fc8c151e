package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/wire"
)

func (a api) events(c *gin.Context) error {
	if _, err := readParams(c); err != nil {
		return err
	}
	events, err := a.agg.Events(c.Request.Context())
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, wire.Events{Events: events})
	return nil
}
