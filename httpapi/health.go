package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

func (handlers) health(c *gin.Context) {
	c.JSON(http.StatusOK, api.Status{Status: "ok"})
}

// readiness stays 200 through a Redis outage for as long as marks are still taken.
func (a handlers) readiness(c *gin.Context) {
	stats := a.agg.Stats()
	reply := api.Readiness{Ready: !stats.Refusing, RedisReachable: stats.RedisReachable}
	if reply.Ready {
		c.JSON(http.StatusOK, reply)
		return
	}
	reply.Error = api.Errorf(api.BufferFull, "marks are being refused; restore Redis or raise the buffer's limit")
	api.SuggestRetry(c)
	c.JSON(http.StatusServiceUnavailable, reply)
}
