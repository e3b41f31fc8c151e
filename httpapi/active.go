package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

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
	count, err := q.event.CountCached(c.Request.Context(), q.window, maxAge)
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
	heavy := !q.params.hasLightWindow() || paging.Limit > lightPageIDs || paging.Cursor != ""
	return a.gate.answer(c, heavy, func(ctx context.Context) (any, error) {
		page, err := q.event.List(ctx, q.window, paging)
		return listingReply(page), err
	})
}

func (a api) check(c *gin.Context, q query, ids []string) error {
	heavy := len(ids) > lightCheckIDs || !q.params.hasLightWindow()
	return a.gate.answer(c, heavy, func(ctx context.Context) (any, error) {
		presence, err := q.event.Check(ctx, q.window, ids)
		return wire.Presence{Active: presence.Active, Coverage: coverageReply(presence.Coverage)}, err
	})
}
