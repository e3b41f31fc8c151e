package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/wire"
)

func (api) health(c *gin.Context) {
	c.JSON(http.StatusOK, wire.Status{Status: "ok"})
}

// readiness stays 200 through a Redis outage for as long as marks are still taken.
func (a api) readiness(c *gin.Context) {
	stats := a.agg.Stats()
	reply := wire.Readiness{Ready: !stats.Refusing, RedisReachable: stats.RedisReachable}
	if reply.Ready {
		c.JSON(http.StatusOK, reply)
		return
	}
	reply.Error = wire.Errorf(wire.BufferFull, "marks are being refused; restore Redis or raise the buffer's limit")
	wire.SuggestRetry(c)
	c.JSON(http.StatusServiceUnavailable, reply)
}
