package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const replicaWait = 2 * time.Second

// settleReceipt removes a receipt, and returns once everything written under
// it has reached a replica, if its primary has any.
func (s *Store) settleReceipt(ctx context.Context, key string, receipt int64) error {
	_, err := bounded(ctx, func(ctx context.Context) (none struct{}, err error) {
		primary, err := s.primaryOf(ctx, key)
		if err != nil {
			return none, err
		}
		info, err := primary.Info(ctx, "replication").Result()
		if err != nil && !isUnsupported(err) {
			return none, err
		}
		// WAIT answers for its own connection's writes, and so for all before them.
		pipe := primary.Pipeline()
		held := pipe.Get(ctx, key)
		pipe.Del(ctx, key)
		var replicas *redis.Cmd
		if count := infoField(info, "connected_slaves"); count != "" && count != "0" {
			replicas = pipe.Do(ctx, "WAIT", 1, replicaWait.Milliseconds())
		}
		if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) && !isRedirect(err) {
			return none, err
		}
		if number, _ := held.Int64(); number < receipt {
			return none, errors.New(CauseStale + " the primary changed during the erase")
		}
		if replicas != nil && replicas.Val() == int64(0) {
			return none, &RedisError{
				Cause: "replica", Answered: true, err: errors.New("WAIT timed out"),
				advice: "no replica has confirmed the erase, so a failover could undo it: check replication and try again",
			}
		}
		return none, nil
	})
	return err
}

func (s *Store) primaryOf(ctx context.Context, key string) (redis.UniversalClient, error) {
	switch client := s.rdb.(type) {
	case *redis.ClusterClient:
		return client.MasterForKey(ctx, key)
	case *redis.Ring:
		return client.GetShardClientForKey(key)
	}
	return s.rdb, nil
}

func isUnsupported(err error) bool {
	return strings.Contains(err.Error(), "not supported") || strings.Contains(err.Error(), "unknown command")
}

func isRedirect(err error) bool {
	return redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "ASK")
}
