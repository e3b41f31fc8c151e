package sidecar

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	firstCheckTimeout = time.Second // short, because it delays serving
	laterCheckTimeout = 5 * time.Second
	checkPause        = 500 * time.Millisecond
)

// checkSettings compares the aggregator's settings with those recorded in Redis.
func checkSettings(
	ctx context.Context, agg *aggregator.Aggregator, store api.StoreKind, timeout time.Duration, log *zap.Logger,
) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	settings, err := agg.Settings(ctx)
	if err != nil {
		return err
	}
	message := "the embedded store is ready"
	if store == api.RedisStore {
		message = "connected to Redis"
	}
	log.Info(message,
		zap.Stringer("zone", settings.Zone),
		zap.String("utc_offset", calendar.Offset(time.Now().In(settings.Zone))),
		zap.String("keep_minutes", calendar.FormatDuration(settings.Keep.Minutes)),
		zap.String("keep_hours", calendar.FormatDuration(settings.Keep.Hours)),
		zap.String("keep_days", calendar.FormatDuration(settings.Keep.Days)))
	return nil
}

// awaitSettings checks until Redis answers or ctx ends. Only a conflict is an error.
func awaitSettings(ctx context.Context, agg *aggregator.Aggregator, store api.StoreKind, log *zap.Logger) error {
	for {
		err := checkSettings(ctx, agg, store, laterCheckTimeout, log)
		if err == nil || errors.Is(err, aggregator.ErrConflict) {
			return err
		}
		if !redisrun.Sleep(ctx, checkPause) {
			return nil
		}
	}
}

// awaitConflict returns a conflict that arises later, as when Redis is emptied
// and another process records other settings, or nil once ctx ends. Serving on
// would accept marks that can never be delivered.
func awaitConflict(ctx context.Context, agg *aggregator.Aggregator) error {
	for redisrun.Sleep(ctx, checkPause) {
		if trouble := agg.Stats().Trouble; errors.Is(trouble, aggregator.ErrConflict) {
			return trouble
		}
	}
	return nil
}
