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

func listingReply(page aggregator.Listing) wire.Listing {
	if page.IDs == nil {
		page.IDs = []string{} // [] and not null
	}
	return wire.Listing{IDs: page.IDs, Count: page.Count, NextCursor: page.NextCursor, Coverage: coverageReply(page.Coverage)}
}

func coverageReply(coverage aggregator.Coverage) wire.Coverage {
	reply := wire.Coverage{From: timeReply(coverage.From), To: timeReply(coverage.To)}
	for _, warning := range coverage.Warnings {
		reply.Warnings = append(reply.Warnings, wire.Warning{Code: warning.Code, Message: warning.Message})
	}
	return reply
}

func timeReply(t time.Time) string { return t.Format(time.RFC3339) }
