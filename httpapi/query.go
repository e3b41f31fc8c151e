package httpapi

import (
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

// query is what every query route takes: an event, a window, and its own parameters.
type query struct {
	event  *aggregator.Event
	window aggregator.Window
	params api.Params
}

func (a handlers) readQuery(c *gin.Context, ownParams ...string) (query, error) {
	p, err := api.ReadParams(c.Request.URL.RawQuery, slices.Concat(api.WindowNames, []string{"event"}, ownParams)...)
	if err != nil {
		return query{}, err
	}
	return a.queryOf(p)
}

func (a handlers) queryOf(p api.Params) (query, error) {
	window, err := p.Window()
	if err != nil {
		return query{}, err
	}
	event, err := a.agg.Matching(p.Event())
	return query{event, window, p}, err
}

// isLight is never true of a pattern, which may match thousands of events.
func (q query) isLight() bool { return q.params.HasLightWindow() && !ident.IsPattern(q.params.Event()) }

// withIDs adapts a query route whose body lists users. The body keeps its share
// of the memory budget until the route returns.
func (a handlers) withIDs(route func(c *gin.Context, q query, ids []string) error, ownParams ...string) func(*gin.Context) error {
	return func(c *gin.Context) error {
		q, err := a.readQuery(c, ownParams...)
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
		return route(c, q, ids)
	}
}

func listingReply(page aggregator.Listing) api.Listing {
	return api.Listing{IDs: idsReply(page.IDs), Count: page.Count, NextCursor: page.NextCursor, Coverage: coverageReply(page.Coverage)}
}

func idsReply(ids []string) []string {
	if ids == nil {
		return []string{} // [] and not null
	}
	return ids
}

func coverageReply(coverage aggregator.Coverage) api.Coverage {
	return api.Coverage{From: timeReply(coverage.From), To: timeReply(coverage.To), Warnings: warningsReply(coverage.Warnings)}
}

func warningsReply(warnings []aggregator.Warning) (reply []api.Warning) {
	for _, warning := range warnings {
		reply = append(reply, api.Warning(warning))
	}
	return reply
}

// asOfReply is empty unless the request has max_age.
func asOfReply(p api.Params, asOf time.Time, coverage aggregator.Coverage) string {
	if p.Get("max_age") == "" {
		return ""
	}
	return instantReply(asOf, coverage)
}

// instantReply keeps the fraction of a second, and takes the namespace's zone from coverage.
func instantReply(t time.Time, coverage aggregator.Coverage) string {
	return t.In(coverage.From.Location()).Format(time.RFC3339Nano)
}

func timeReply(t time.Time) string { return t.Format(time.RFC3339) }
