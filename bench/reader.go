package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// reader is the process that is asked a history's questions. Like a service, it goes
// on from one question to the next with the same cache, until a row asks for a new one.
type reader struct {
	*aggregator.Aggregator
	history *history
	rdb     *redis.Client
	// knowsEverybody is set once it has been asked about each user.
	knowsEverybody bool
}

func openReader(ctx context.Context, h *history) (*reader, error) {
	rdb, err := newClient(h.bed.redisURL)
	if err != nil {
		return nil, err
	}
	rdb.AddHook(tripCounter{})
	agg, err := h.newAggregator(ctx, rdb, h.clock)
	if err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	return &reader{Aggregator: agg, history: h, rdb: rdb}, nil
}

// restart keeps only the connections, which a peer has open too.
func (r *reader) restart(ctx context.Context) error {
	if err := r.Close(ctx); err != nil {
		return err
	}
	agg, err := r.history.newAggregator(ctx, r.rdb, r.history.clock)
	if err != nil {
		return err
	}
	r.Aggregator = agg
	r.knowsEverybody = false
	return nil
}

func (r *reader) close(ctx context.Context) error { return errors.Join(r.Close(ctx), r.rdb.Close()) }

// meetEverybody asks about each user once, as a service has done that has run for a while.
// It leaves out histories whose users are too many for that.
func (r *reader) meetEverybody(ctx context.Context) error {
	const mostUsers = 500_000
	h := r.history
	if r.knowsEverybody || h.profiles*h.copies > mostUsers {
		return nil
	}
	r.knowsEverybody = true
	for ids := range slices.Chunk(h.idsOf(distinctIDs(h.profiles, h.profiles)), batchSize) {
		if _, err := r.Check(ctx, lastMinutes(5).window, ids); err != nil {
			return err
		}
	}
	return nil
}

// tripCounter is a hook that counts round trips for the callers who ask for that by countingTrips.
type tripCounter struct{}

func countingTrips(ctx context.Context, trips *atomic.Int64) context.Context {
	return context.WithValue(ctx, tripCounter{}, trips)
}

func (tripCounter) count(ctx context.Context) {
	if trips, counts := ctx.Value(tripCounter{}).(*atomic.Int64); counts {
		trips.Add(1)
	}
}

func (tripCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		c.count(ctx)
		return next(ctx, command)
	}
}

func (c tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		c.count(ctx)
		return next(ctx, commands)
	}
}
