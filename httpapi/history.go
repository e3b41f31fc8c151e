package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/wire"
)

func (a api) series(c *gin.Context) error {
	q, err := a.readQuery(c, "step")
	if err != nil {
		return err
	}
	if err := a.heavy.enter(c.Request.Context()); err != nil {
		return err
	}
	defer a.heavy.leave()
	series, err := q.event.Series(c.Request.Context(), q.window, q.params.step())
	if err != nil {
		return err
	}
	reply := wire.Series{Points: make([]wire.Point, len(series.Points)), Coverage: coverageReply(series.Coverage)}
	for i, point := range series.Points {
		reply.Points[i] = wire.Point{From: timeReply(point.From), To: timeReply(point.To), Count: point.Users, Partial: point.Partial}
	}
	c.JSON(http.StatusOK, reply)
	return nil
}
