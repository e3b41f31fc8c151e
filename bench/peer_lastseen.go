package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// lastSeenSet is the key of a sorted set that scores each user by the Unix
// time when they were last seen: the best plain recipe for who is online.
type lastSeenSet string

func (key lastSeenSet) add(ctx context.Context, rdb *redis.Client, at time.Time, users []uint32) error {
	return key.addIDs(ctx, rdb, at, idsOfNumbers(users...))
}

func (key lastSeenSet) addIDs(ctx context.Context, rdb *redis.Client, at time.Time, ids []string) error {
	const perCommand = 10_000
	if len(ids) == 0 {
		return nil
	}
	pipe := rdb.Pipeline()
	for some := range slices.Chunk(ids, perCommand) {
		pipe.ZAdd(ctx, string(key), mapSlice(some, func(id string) redis.Z { return redis.Z{Score: float64(at.Unix()), Member: id} })...)
	}
	pipe.Expire(ctx, string(key), peerTTL)
	_, err := pipe.Exec(ctx)
	return err
}

func (key lastSeenSet) countSince(rdb *redis.Client, since time.Time) counter {
	lowest := strconv.FormatInt(since.Unix(), 10)
	return func(ctx context.Context) (int, error) {
		count, err := rdb.ZCount(ctx, string(key), lowest, "+inf").Result()
		return int(count), err
	}
}

// scorer returns when each of some users was last seen, in Unix seconds.
type scorer func(context.Context) ([]float64, error)

func (key lastSeenSet) scores(rdb *redis.Client, ids []string) scorer {
	return func(ctx context.Context) ([]float64, error) { return rdb.ZMScore(ctx, string(key), ids...).Result() }
}

// asker tells whether a user is online.
func (key lastSeenSet) asker(ctx context.Context, rdb *redis.Client) func(id string) (bool, error) {
	since := float64(time.Now().Add(-onlineMinutes * time.Minute).Unix())
	return func(id string) (bool, error) {
		seen, err := rdb.ZScore(ctx, string(key), id).Result()
		if errors.Is(err, redis.Nil) {
			return false, nil
		}
		return seen >= since, err
	}
}
