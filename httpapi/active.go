package httpapi

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

func (a handlers) count(c *gin.Context) error {
	q, err := a.readQuery(c, "max_age")
	if err != nil {
		return err
	}
	maxAge, err := q.params.MaxAge()
	if err != nil {
		return err
	}
	if !q.isLight() {
		question := countQuestion{event: q.params.Event(), window: q.window, maxAge: maxAge}
		if err := a.counts.enter(c.Request.Context(), question); err != nil {
			return err
		}
		defer a.counts.leave(question)
	}
	count, err := q.event.CountCached(c.Request.Context(), q.window, maxAge)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, api.Count{Count: count.Users, AsOf: asOfReply(q.params, count.AsOf, count.Coverage), Coverage: coverageReply(count.Coverage)})
	return nil
}

func (a handlers) list(c *gin.Context) error {
	q, err := a.readQuery(c, "limit", "cursor")
	if err != nil {
		return err
	}
	paging, err := q.params.Paging()
	if err != nil {
		return err
	}
	// A cursor brings its own window, which may be long.
	heavy := !q.isLight() || paging.Limit > lightPageIDs || paging.Cursor != ""
	return a.gate.answer(c, heavy, func(ctx context.Context) (any, error) {
		page, err := q.event.List(ctx, q.window, paging)
		return listingReply(page), err
	})
}

func (a handlers) check(c *gin.Context, q query, ids []string) error {
	maxAge, err := q.params.MaxAge()
	if err != nil {
		return err
	}
	// With max_age the answer usually comes from memory, however many events a pattern matches.
	light := q.isLight() || (maxAge > 0 && q.params.HasLightWindow())
	heavy := len(ids) > lightCheckIDs || !light
	return a.gate.answer(c, heavy, func(ctx context.Context) (any, error) {
		presence, err := q.event.CheckCached(ctx, q.window, ids, maxAge)
		return api.Presence{Active: presence.Active, AsOf: asOfReply(q.params, presence.AsOf, presence.Coverage), Coverage: coverageReply(presence.Coverage)}, err
	})
}
