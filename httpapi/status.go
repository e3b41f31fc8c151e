package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

// statusPatience is short because the status is most wanted while Redis hangs.
const statusPatience = 500 * time.Millisecond

func (h handlers) status(c *gin.Context) error {
	if _, err := api.ReadParams(c.Request.URL.RawQuery); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), statusPatience)
	defer cancel()
	settings, settingsErr := h.agg.Settings(ctx)
	stats := h.agg.Stats()

	reply := api.ServerStatus{
		Version:              api.Version(),
		Store:                api.StoreOf(ctx),
		RedisReachable:       stats.RedisReachable,
		PendingMarks:         stats.PendingMarks,
		PendingBytes:         stats.PendingBytes,
		OldestPendingSeconds: stats.OldestPending.Round(time.Millisecond).Seconds(),
		Refusing:             stats.Refusing,
		FailedFlushes:        stats.FailedFlushes,
		Repairs:              stats.Repairs,
		SpoolBytes:           stats.SpoolBytes,
		Connections:          stats.Connections,
		Refused:              refusedByCode(stats.Refused),
		RefusedRequests:      api.Refusals(),
		StatsD:               statsDCounts(ctx),
		Simulated:            c.GetBool(api.SimulatedKey{}),
	}
	zone := time.UTC
	if settingsErr == nil {
		zone = settings.Zone
		reply.Zone = zone.String()
		reply.Keep = keepReply(settings.Keep)
		reply.Format = settings.Format
		reply.UTCOffset = calendar.Offset(time.Now().In(zone))
	}
	if settingsErr == nil && stats.RedisReachable {
		reply.Usage = h.usageReply(ctx)
		reply.Warnings = h.agg.Warnings(ctx)
		reply.ArrivalGroups = h.arrivalGroupsReply(ctx)
	}
	reply.Now = api.FormatTime(time.Now().In(zone))
	if !stats.LastFlush.IsZero() {
		reply.LastFlush = api.FormatTime(stats.LastFlush.In(zone))
	}
	if trouble := cmp.Or(stats.Trouble, settingsErr); trouble != nil {
		reply.Trouble = trouble.Error()
	}
	if stats.ConnectionTrouble != nil {
		reply.ConnectionTrouble = stats.ConnectionTrouble.Error()
	}
	c.JSON(http.StatusOK, reply)
	return nil
}

// usageReply is nil unless Redis answers. A lasting cause shows as the flusher's trouble.
func (h handlers) usageReply(ctx context.Context) *api.Usage {
	usage, err := h.agg.Usage(ctx)
	if err != nil {
		return nil
	}
	reply := &api.Usage{
		Names: usage.Names, MaxNames: usage.MaxNames, Events: usage.Events, MaxEvents: usage.MaxEvents,
		UnfoldedBytes: usage.UnfoldedBytes, UnfoldedSeconds: usage.UnfoldedAge.Round(time.Millisecond).Seconds(),
	}
	if usage.Erases >= 0 {
		reply.Erases = &usage.Erases
	}
	if usage.ConnectionHolders >= 0 {
		reply.ConnectionHolders = &usage.ConnectionHolders
	}
	if !usage.EvictedAt.IsZero() {
		reply.EvictedAt = api.FormatTime(usage.EvictedAt)
	}
	return reply
}

// arrivalGroupsReply is nil unless Redis answers, and lets its user read the groups.
func (h handlers) arrivalGroupsReply(ctx context.Context) (reply []api.ArrivalGroup) {
	groups, err := h.agg.ArrivalGroups(ctx)
	if err != nil {
		return nil
	}
	for _, group := range groups {
		entry := api.ArrivalGroup{
			Name:           group.Name,
			Event:          group.Event,
			Gap:            calendar.FormatDuration(group.Gap),
			Lease:          calendar.FormatDuration(group.Lease),
			Waiting:        group.Waiting,
			Unacknowledged: group.Unacknowledged,
		}
		if !group.Position.IsZero() {
			entry.Position = api.FormatTime(group.Position)
		}
		reply = append(reply, entry)
	}
	return reply
}

func keepReply(keep aggregator.Keep) *api.Keep {
	return &api.Keep{
		Minutes: calendar.FormatDuration(keep.Minutes),
		Hours:   calendar.FormatDuration(keep.Hours),
		Days:    calendar.FormatDuration(keep.Days),
	}
}

func refusedByCode(refused aggregator.Refused) map[api.Code]uint64 {
	return map[api.Code]uint64{
		api.BadID:         refused.BadID,
		api.BadRequest:    refused.BadRequest,
		api.TooOld:        refused.TooOld,
		api.InFuture:      refused.InFuture,
		api.LimitExceeded: refused.LimitExceeded,
		api.BufferFull:    refused.BufferFull,
		api.ShuttingDown:  refused.Closed,
	}
}

func (handlers) health(c *gin.Context) {
	c.JSON(http.StatusOK, api.Status{Status: "ok"})
}

// readiness stays 200 through a Redis outage for as long as marks are still taken.
func (h handlers) readiness(c *gin.Context) {
	stats := h.agg.Stats()
	reply := api.Readiness{Ready: !stats.Refusing, RedisReachable: stats.RedisReachable}
	if reply.Ready {
		c.JSON(http.StatusOK, reply)
		return
	}
	reply.Error = api.Errorf(api.BufferFull, "marks are being refused; restore Redis or raise the buffer's limit")
	api.SuggestRetry(c)
	c.JSON(http.StatusServiceUnavailable, reply)
}
