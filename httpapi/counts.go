package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

func (a handlers) countEach(c *gin.Context) error {
	p, err := api.ReadParams(c.Request.URL.RawQuery, slices.Concat(api.WindowNames, []string{"events", "max_age"})...)
	if err != nil {
		return err
	}
	window, err := p.Window()
	if err != nil {
		return err
	}
	maxAge, err := p.MaxAge()
	if err != nil {
		return err
	}
	list := p.Get("events")
	if list == "" {
		return api.Errorf(api.BadRequest, `parameter "events" is missing; give names or patterns, as in events=course:*,review`)
	}
	events := strings.Split(list, ",")
	if !p.HasLightWindow() || len(events) > lightEvents || slices.ContainsFunc(events, ident.IsPattern) {
		question := countQuestion{event: list, each: true, window: window, maxAge: maxAge}
		if err := a.counts.enter(c.Request.Context(), question); err != nil {
			return err
		}
		defer a.counts.leave(question)
	}
	counts, err := a.agg.CountEachCached(c.Request.Context(), window, maxAge, events...)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, api.Counts{Counts: counts.Users, AsOf: asOfReply(p, counts.AsOf, counts.Coverage), Coverage: coverageReply(counts.Coverage)})
	return nil
}
