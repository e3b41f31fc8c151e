package redisrun

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Servers is what the primaries say of themselves that bears on answers.
type Servers struct {
	// PolicyUnknown is set if a real server does not tell its maxmemory-policy.
	PolicyUnknown bool
	// EvictingPolicy is a maxmemory-policy other than noeviction, or "".
	EvictingPolicy string
	// NearlyFull is set if a server may evict at any moment.
	NearlyFull  bool
	EvictedKeys int64
	// Replica is set if a server is a replica.
	Replica bool
}

// Servers asks every primary. It waits only briefly, since one shard that
// hangs must not hold up the queries that need only the others.
func (r *Runner) Servers(ctx context.Context) (Servers, error) {
	patience := RoundTripLimit
	if r.shards != nil {
		patience = silentLimit
	}
	return bounded(ctx, patience, func(ctx context.Context) (all Servers, err error) {
		var mu sync.Mutex
		ask := func(ctx context.Context, primary server) error {
			info, err := primary.Info(ctx).Result()
			mu.Lock()
			defer mu.Unlock()
			if all.add(info); NotAllowed(err) {
				all.PolicyUnknown, err = true, nil
			}
			return err
		}
		each := func(ctx context.Context, primary *redis.Client) error { return ask(ctx, primary) }
		switch client := r.core.(type) {
		case *redis.ClusterClient:
			err = client.ForEachMaster(ctx, each)
			all.Replica = false // a node that was demoted a moment ago, whose scripts the client sends elsewhere
		case *redis.Ring:
			err = client.ForEachShard(ctx, each)
		default:
			err = ask(ctx, r.rdb)
		}
		return all, err
	})
}

func (s *Servers) add(info string) {
	number := func(field string) int64 {
		value, _ := strconv.ParseInt(infoField(info, field), 10, 64)
		return value
	}
	switch policy := infoField(info, "maxmemory_policy"); policy {
	case "":
		s.PolicyUnknown = s.PolicyUnknown || infoField(info, "redis_version") != "" // miniredis has neither
	case "noeviction":
	default:
		s.EvictingPolicy = cmp.Or(s.EvictingPolicy, policy)
		limit := number("maxmemory")
		s.NearlyFull = s.NearlyFull || (limit > 0 && number("used_memory") > limit/4*3)
	}
	s.EvictedKeys += number("evicted_keys")
	s.Replica = s.Replica || infoField(info, "role") == "slave"
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
