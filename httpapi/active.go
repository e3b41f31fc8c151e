package httpapi

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

func (a api) count(c *gin.Context) error {
	q, err := a.readQuery(c, "max_age")
	if err != nil {
		return err
	}
	maxAge, err := q.params.maxAge()
	if err != nil {
		return err
	}
	if !q.params.hasLightWindow() {
		question := countQuestion{q.params.event(), q.window, maxAge}
		if err := a.counts.enter(c.Request.Context(), question); err != nil {
			return err
		}
		defer a.counts.leave(question)
	}
	var count aggregator.Count
	if maxAge > 0 {
		count, err = q.event.CountCached(c.Request.Context(), q.window, maxAge)
	} else {
		count, err = q.event.Count(c.Request.Context(), q.window)
	}
	if err != nil {
		return err
	}
	reply := wire.Count{Count: count.Users, Coverage: coverageReply(count.Coverage)}
	if maxAge > 0 {
		reply.AsOf = count.AsOf.In(count.From.Location()).Format(time.RFC3339Nano)
	}
	c.JSON(http.StatusOK, reply)
	return nil
}

func (a api) list(c *gin.Context) error {
	q, err := a.readQuery(c, "limit", "cursor")
	if err != nil {
		return err
	}
	paging, err := q.params.paging()
	if err != nil {
		return err
	}
	// A cursor brings its own window, which may be long.
	if !q.params.hasLightWindow() || paging.Limit > lightPageIDs || paging.Cursor != "" {
		if err := a.heavy.enter(c.Request.Context()); err != nil {
			return err
		}
		defer a.heavy.leave()
	}
	page, err := q.event.List(c.Request.Context(), q.window, paging)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, listingReply(page))
	return nil
}

func (a api) check(c *gin.Context) error {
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
	if len(ids) > lightCheckIDs || !q.params.hasLightWindow() {
		if err := a.heavy.enter(c.Request.Context()); err != nil {
			return err
		}
		defer a.heavy.leave()
	}
	presence, err := q.event.Check(c.Request.Context(), q.window, ids)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, wire.Presence{Active: presence.Active, Coverage: coverageReply(presence.Coverage)})
	return nil
}
