package httpapi

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

func (a handlers) activity(c *gin.Context) error {
	q, err := a.readQuery(c, "step", "id")
	if err != nil {
		return err
	}
	id := q.params.Get("id")
	if id == "" {
		return api.Errorf(api.BadRequest, "there is no user to look for; add one, as in id=42")
	}
	return a.gate.answer(c, alwaysHeavy, func(ctx context.Context) (any, error) {
		activity, err := q.event.Activity(ctx, q.window, q.params.Step(), id)
		reply := api.Activity{
			Active: make([]string, len(activity.Active)),
			Streak: activity.Streak, StreakPartial: activity.StreakPartial,
			LongestStreak: activity.LongestStreak, LongestStreakPartial: activity.LongestStreakPartial,
			Coverage: coverageReply(activity.Coverage),
		}
		for i, start := range activity.Active {
			reply.Active[i] = timeReply(start)
		}
		return reply, err
	})
}

func (a handlers) frequency(c *gin.Context) error {
	q, err := a.readQuery(c, "step")
	if err != nil {
		return err
	}
	return a.gate.answer(c, alwaysHeavy, func(ctx context.Context) (any, error) {
		frequency, err := q.event.Frequency(ctx, q.window, q.params.Step())
		return api.Frequency{Users: frequency.Users, Partial: frequency.Partial, Coverage: coverageReply(frequency.Coverage)}, err
	})
}

func (a handlers) lifecycle(c *gin.Context) error {
	q, err := a.readQuery(c, "step")
	if err != nil {
		return err
	}
	return a.gate.answer(c, alwaysHeavy, func(ctx context.Context) (any, error) {
		lifecycle, err := q.event.Lifecycle(ctx, q.window, q.params.Step())
		reply := api.Lifecycle{
			Points: make([]api.LifecyclePoint, len(lifecycle.Points)), KnownSince: timeReply(lifecycle.KnownSince),
			Coverage: coverageReply(lifecycle.Coverage),
		}
		for i, point := range lifecycle.Points {
			reply.Points[i] = api.LifecyclePoint{
				From: timeReply(point.From), To: timeReply(point.To), Partial: point.Partial,
				New: point.New, Returning: point.Returning, Resurrected: point.Resurrected, Dormant: point.Dormant,
			}
		}
		return reply, err
	})
}
