package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

func (a handlers) events(c *gin.Context) error {
	p, err := api.ReadParams(c.Request.URL.RawQuery, "days")
	if err != nil {
		return err
	}
	withDays, err := p.Boolean("days")
	if err != nil {
		return err
	}
	var reply api.Events
	if withDays {
		if reply.Days, err = a.eventDays(c.Request.Context()); err != nil {
			return err
		}
	}
	// After the days, so that an event that is new meanwhile is not only among those.
	if reply.Events, err = a.agg.Events(c.Request.Context()); err != nil {
		return err
	}
	c.JSON(http.StatusOK, reply)
	return nil
}

func (a handlers) eventDays(ctx context.Context) (map[string]api.Days, error) {
	each, err := a.agg.EventDays(ctx)
	reply := make(map[string]api.Days, len(each))
	for event, days := range each {
		reply[event] = api.Days{First: days.First.Format(time.DateOnly), Last: days.Last.Format(time.DateOnly)}
	}
	return reply, err
}
