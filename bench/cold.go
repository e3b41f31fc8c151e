package main

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/aggregator"
)

// firstAnswers times the first query of new aggregators, whose caches are
// empty, and returns the bytes that Redis sends for one.
func (r *rig) firstAnswers(ctx context.Context, options []aggregator.Option, check judge, query func(*aggregator.Aggregator) counter) (all timing, bytes float64, err error) {
	const processes = 5
	rdb, err := newClient(r.redisURL)
	if err != nil {
		return all, 0, err
	}
	defer func() { _ = rdb.Close() }()
	var used meter
	rdb.AddHook(&used)
	for range processes {
		agg, err := openAggregator(ctx, rdb, options...)
		if err != nil {
			return all, 0, err
		}
		before := used.received.Load()
		one, err := timeCounts(ctx, query(agg), check, 1, 0)
		bytes += float64(used.received.Load()-before) / processes
		if err := errors.Join(err, agg.Close(ctx)); err != nil {
			return all, 0, err
		}
		all.add(one)
	}
	return all, bytes, nil
}
