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

func (a api) lastSeen(c *gin.Context) error {
	q, err := a.readQuery(c)
	if err != nil {
		return err
	}
	body, err := a.readBody(c.Request)
	if err != nil {
		return err
	}
	defer body.release()
	ids, err := body.decodeIDs()
	if err != nil {
		return err
	}
	if err := a.heavy.enter(c.Request.Context()); err != nil {
		return err
	}
	defer a.heavy.leave()
	sightings, err := q.event.LastSeen(c.Request.Context(), q.window, ids)
	if err != nil {
		return err
	}
	reply := wire.Sightings{LastSeen: make(map[string]*wire.Sighting, len(ids)), Coverage: coverageReply(sightings.Coverage)}
	for _, id := range ids {
		reply.LastSeen[id] = nil
	}
	for id, sighting := range sightings.Seen {
		reply.LastSeen[id] = &wire.Sighting{At: timeReply(sighting.At), Precision: string(sighting.Precision)}
	}
	c.JSON(http.StatusOK, reply)
	return nil
}

func (a api) retention(c *gin.Context) error {
	q, err := a.readQuery(c, "step", "cohort", "return_event")
	if err != nil {
		return err
	}
	cohorts, err := q.params.cohorts()
	if err != nil {
		return err
	}
	if err := a.heavy.enter(c.Request.Context()); err != nil {
		return err
	}
	defer a.heavy.leave()
	retention, err := q.event.Retention(c.Request.Context(), q.window, cohorts)
	if err != nil {
		return err
	}
	reply := wire.Retention{Cohorts: make([]wire.Cohort, len(retention.Cohorts)), Coverage: coverageReply(retention.Coverage)}
	for i, cohort := range retention.Cohorts {
		reply.Cohorts[i] = wire.Cohort{
			From: timeReply(cohort.From), To: timeReply(cohort.To),
			Size: cohort.Size, Returned: cohort.Returned, Partial: cohort.Partial,
		}
	}
	c.JSON(http.StatusOK, reply)
	return nil
}
