package main

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// lastSeenSet is the key of a sorted set that scores each user by the Unix
// time when they were last seen: the best plain recipe for who is online.
type lastSeenSet string

func (key lastSeenSet) add(ctx context.Context, rdb *redis.Client, at time.Time, users []uint32) error {
	if len(users) == 0 {
		return nil
	}
	members := mapSlice(users, func(id uint32) redis.Z { return redis.Z{Score: float64(at.Unix()), Member: id} })
	pipe := rdb.Pipeline()
	pipe.ZAdd(ctx, string(key), members...)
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
