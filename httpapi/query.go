package httpapi

import (
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

// query is what every query route takes: an event, a window, and its own parameters.
type query struct {
	event  *aggregator.Event
	window aggregator.Window
	params params
}

func (a api) readQuery(c *gin.Context, ownParams ...string) (q query, err error) {
	if q.params, err = readParams(c, slices.Concat(windowParams, []string{"event"}, ownParams)...); err != nil {
		return q, err
	}
	if q.window, err = q.params.window(); err != nil {
		return q, err
	}
	q.event, err = a.agg.Event(q.params.event())
	return q, err
}

// withIDs adapts a query route whose body lists users. The body keeps its share
// of the memory budget until the route returns.
func (a api) withIDs(route func(c *gin.Context, q query, ids []string) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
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
		return route(c, q, ids)
	}
}

func listingReply(page aggregator.Listing) wire.Listing {
	if page.IDs == nil {
		page.IDs = []string{} // [] and not null
	}
	return wire.Listing{IDs: page.IDs, Count: page.Count, NextCursor: page.NextCursor, Coverage: coverageReply(page.Coverage)}
}

func coverageReply(coverage aggregator.Coverage) wire.Coverage {
	reply := wire.Coverage{From: timeReply(coverage.From), To: timeReply(coverage.To)}
	for _, warning := range coverage.Warnings {
		reply.Warnings = append(reply.Warnings, wire.Warning(warning))
	}
	return reply
}

func timeReply(t time.Time) string { return t.Format(time.RFC3339) }
