package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// coldProcesses is how many first queries make a figure.
const coldProcesses = 5

// firstAnswers times the first query of new aggregators, whose caches are
// empty, and returns what one takes from Redis.
func (r *rig) firstAnswers(ctx context.Context, processes int, options []aggregator.Option, check judge, query func(*aggregator.Aggregator) counter) (all timing, each usage, err error) {
	rdb, err := newClient(r.redisURL)
	if err != nil {
		return all, each, err
	}
	defer func() { _ = rdb.Close() }()
	var used meter
	rdb.AddHook(&used)
	if err := connectTwice(ctx, rdb); err != nil {
		return all, each, err
	}
	for range processes {
		agg, err := openAggregator(ctx, rdb, options...)
		if err != nil {
			return all, each, err
		}
		before := used.reading()
		one, err := timeCounts(ctx, query(agg), check, 1, 0)
		each = each.plus(used.reading().since(before))
		if err := errors.Join(err, agg.Close(ctx)); err != nil {
			return all, each, err
		}
		all.add(one)
	}
	return all, each.per(processes), nil
}

// connectTwice keeps handshakes out of a query's round trips: an aggregator's start may still hold one connection.
func connectTwice(ctx context.Context, rdb *redis.Client) error {
	first := rdb.Conn()
	return errors.Join(first.Ping(ctx).Err(), rdb.Ping(ctx).Err(), first.Close())
}
