package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net"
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
	params, err := api.ReadParams(c.Request.URL.RawQuery, "max_age")
	if err != nil {
		return err
	}
	maxAge, err := params.MaxAge()
	if err != nil {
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
	readErr := h.addNamespace(ctx, &reply, maxAge)
	reply.Now = api.FormatTime(time.Now().In(zone))
	reply.LastFlush = api.OptionalTime(stats.LastFlush.In(zone))
	if isOutOfPatience(ctx, readErr) { // which is no trouble yet, and shows as the missing usage
		readErr = nil
	}
	setTrouble(&reply, stats.Trouble, settingsErr, readErr)
	if stats.ConnectionTrouble != nil {
		reply.ConnectionTrouble = stats.ConnectionTrouble.Error()
	}
	c.JSON(http.StatusOK, reply)
	return nil
}

// addNamespace adds what Redis has to be asked for. The shortfalls are read anew whatever maxAge is,
// so a reply that has the usage shows that Redis answers now.
func (h handlers) addNamespace(ctx context.Context, reply *api.ServerStatus, maxAge time.Duration) error {
	shortfalls, err := h.agg.Shortfalls(ctx)
	reply.Shortfalls = append(statsDShortfalls(reply.StatsD), shortfalls...)
	if err != nil {
		return err
	}
	reply.Warnings = h.agg.Warnings(ctx)
	measured, err := h.measure(ctx, maxAge)
	if err != nil {
		return err
	}
	reply.Usage = measured.usage
	reply.ArrivalGroups = measured.groups
	return nil
}

// isOutOfPatience also looks at the error, since a connection's deadline can pass just before the context's.
func isOutOfPatience(ctx context.Context, err error) bool {
	netErr, isNetErr := errors.AsType[net.Error](err)
	return ctx.Err() != nil || (isNetErr && netErr.Timeout())
}

// setTrouble names the first of the errors, and the first that lies with Redis.
// A process that has no marks to deliver learns only from the shortfalls that Redis would refuse them.
func setTrouble(reply *api.ServerStatus, errs ...error) {
	for _, err := range errs {
		if err == nil {
			continue
		}
		reply.Trouble = cmp.Or(reply.Trouble, err.Error())
		if errors.Is(err, aggregator.ErrUnavailable) || errors.Is(err, aggregator.ErrConflict) {
			reply.RedisTrouble = cmp.Or(reply.RedisTrouble, err.Error())
		}
	}
	for _, shortfall := range reply.Shortfalls {
		if shortfall.Code == "writes_refused" {
			reply.RedisTrouble = cmp.Or(reply.RedisTrouble, shortfall.Message)
		}
	}
}

// statsDShortfalls tells of the marks that never came as far as the aggregator.
func statsDShortfalls(counts *api.StatsDCounts) (shortfalls []aggregator.Shortfall) {
	if counts == nil {
		return nil
	}
	if counts.Dropped != nil && *counts.Dropped > 0 {
		shortfalls = append(shortfalls, aggregator.Shortfall{
			Code: "statsd_dropped", Count: int(*counts.Dropped),
			Message: "their marks are lost: give the sidecar more CPU, or use HTTP batches",
		})
	}
	refused := 0
	for cause, lines := range counts.Refused {
		if cause != "not_taken" { // which the aggregator has counted
			refused += int(lines)
		}
	}
	if refused > 0 {
		shortfalls = append(shortfalls, aggregator.Shortfall{
			Code: "statsd_refused", Count: refused,
			Message: "their users may be missing: the log shows the first line of each kind",
		})
	}
	return shortfalls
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
