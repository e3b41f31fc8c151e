package redisrun

import (
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

// unwrap finds the client that an app's struct embeds, however deep. Which
// kind it is decides what can go wrong, and the interface does not tell.
func unwrap(rdb redis.UniversalClient) redis.UniversalClient {
	value := reflect.Indirect(reflect.ValueOf(rdb))
	if value.Kind() != reflect.Struct {
		return rdb
	}
	for _, field := range reflect.VisibleFields(value.Type()) {
		inner, err := value.FieldByIndexErr(field.Index)
		if err == nil && field.Anonymous && inner.CanInterface() && !inner.IsZero() {
			if client, isClient := inner.Interface().(redis.UniversalClient); isClient {
				return unwrap(client)
			}
		}
	}
	return rdb
}

// ring watches a Ring, which sends a dead shard's keys to the others. They
// would answer for users that they never had, and confirm erasing them.
type ring struct {
	client *redis.Ring
	shards atomic.Int64 // the most that it has had
}

func newRing(client *redis.Ring, log *zap.Logger) *ring {
	log.Warn("a redis.Ring rehashes its keys when its shards change: marks wait and queries fail while one is missing, " +
		"and adding or removing one hides history; prefer Redis Cluster")
	r := &ring{client: client}
	r.shards.Store(int64(len(client.Options().Addrs)))
	return r
}

// check fails while a shard is missing. A nil ring has none to miss.
func (r *ring) check() error {
	if r == nil {
		return nil
	}
	live := int64(r.client.Len())
	most := r.shards.Load()
	if live < most {
		return Fail(ShardMissing, fmt.Errorf("%d of %d shards are up", live, most))
	}
	r.shards.CompareAndSwap(most, live)
	return nil
}
