package httpapi

import (
	"cmp"
	"context"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

func (a handlers) series(c *gin.Context) error {
	q, err := a.readQuery(c, "step", "rolling")
	if err != nil {
		return err
	}
	rolling, err := api.ParseCount("rolling", cmp.Or(q.params.Get("rolling"), "1"))
	if err != nil {
		return err
	}
	return a.gate.answer(c, alwaysHeavy, func(ctx context.Context) (any, error) {
		series, err := q.event.RollingSeries(ctx, q.window, q.params.Step(), rolling)
		reply := api.Series{Points: make([]api.Point, len(series.Points)), Coverage: coverageReply(series.Coverage)}
		for i, point := range series.Points {
			reply.Points[i] = api.Point{From: timeReply(point.From), To: timeReply(point.To), Count: point.Users, Partial: point.Partial}
		}
		return reply, err
	})
}

func (a handlers) lastSeen(c *gin.Context, q query, ids []string) error {
	return a.gate.answer(c, alwaysHeavy, func(ctx context.Context) (any, error) {
		sightings, err := q.event.LastSeen(ctx, q.window, ids)
		reply := api.Sightings{LastSeen: make(map[string]*api.Sighting, len(ids)), Coverage: coverageReply(sightings.Coverage)}
		for _, id := range ids {
			reply.LastSeen[id] = nil
		}
		for id, sighting := range sightings.Seen {
			reply.LastSeen[id] = &api.Sighting{At: timeReply(sighting.At), Precision: string(sighting.Precision)}
		}
		return reply, err
	})
}

func (a handlers) retention(c *gin.Context) error {
	q, err := a.readQuery(c, "step", "cohort", "return_event", "returns")
	if err != nil {
		return err
	}
	onlyNew, cohortErr := q.params.IsOther("cohort", "active", "new")
	onOrAfter, returnsErr := q.params.IsOther("returns", "on", "on_or_after")
	if err := cmp.Or(cohortErr, returnsErr); err != nil {
		return err
	}
	tabulate := q.event.Retention
	if onOrAfter {
		tabulate = q.event.RetentionOnOrAfter
	}
	return a.gate.answer(c, alwaysHeavy, func(ctx context.Context) (any, error) {
		retention, err := tabulate(ctx, q.window, aggregator.RetentionOptions{Step: q.params.Step(), OnlyNew: onlyNew, ReturnEvent: q.params.Get("return_event")})
		reply := api.Retention{Cohorts: make([]api.Cohort, len(retention.Cohorts)), Coverage: coverageReply(retention.Coverage)}
		for i, cohort := range retention.Cohorts {
			reply.Cohorts[i] = api.Cohort{
				From: timeReply(cohort.From), To: timeReply(cohort.To),
				Size: cohort.Size, Returned: cohort.Returned, Partial: cohort.Partial,
			}
		}
		return reply, err
	})
}
