package httpapi

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

// measurement is the costly part of the status, which takes a script for each lane and each arrival group.
// Requests share it, so it never changes.
type measurement struct {
	began  time.Time
	usage  *api.Usage
	groups []api.ArrivalGroup
}

// measure asks Redis, unless the last measurement is younger than maxAge.
func (h handlers) measure(ctx context.Context, maxAge time.Duration) (*measurement, error) {
	if last := h.measured.Load(); last != nil && time.Since(last.began) < maxAge {
		return last, nil
	}
	began := time.Now()
	usage, err := h.agg.Usage(ctx)
	if err != nil {
		return nil, err
	}
	// The Redis user may not be allowed to read the groups, which the status then leaves out.
	groups, err := h.agg.ArrivalGroups(ctx)
	latest := &measurement{began: began, usage: usageReply(usage), groups: arrivalGroupsReply(groups)}
	if !isOutOfPatience(ctx, err) { // or else the next request has another try at the groups
		h.measured.Store(latest)
	}
	return latest, nil
}

func usageReply(usage aggregator.Usage) *api.Usage {
	reply := &api.Usage{
		Names: usage.Names, MaxNames: usage.MaxNames, Events: usage.Events, MaxEvents: usage.MaxEvents,
		UnfoldedBytes: usage.UnfoldedBytes, UnfoldedSeconds: usage.UnfoldedAge.Round(time.Millisecond).Seconds(),
		EvictedAt: api.OptionalTime(usage.EvictedAt),
	}
	if usage.Erases >= 0 {
		reply.Erases = &usage.Erases
	}
	if usage.ConnectionHolders >= 0 {
		reply.ConnectionHolders = &usage.ConnectionHolders
	}
	return reply
}

func arrivalGroupsReply(groups []aggregator.ArrivalGroup) (reply []api.ArrivalGroup) {
	for _, group := range groups {
		reply = append(reply, api.ArrivalGroup{
			Name:           group.Name,
			Event:          group.Event,
			Gap:            calendar.FormatDuration(group.Gap),
			Lease:          calendar.FormatDuration(group.Lease),
			Waiting:        group.Waiting,
			Unacknowledged: group.Unacknowledged,
			Position:       api.OptionalTime(group.Position),
		})
	}
	return reply
}
