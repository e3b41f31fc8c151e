package redisrun

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"
)

// Servers is what the primaries say of themselves that bears on answers.
type Servers struct {
	// PolicyUnknown is set if a real server does not tell its maxmemory-policy.
	PolicyUnknown bool
	// MayEvict is set if a maxmemory-policy is not noeviction, even while there is no limit to reach.
	MayEvict bool
	// EvictingPolicy is such a policy of a server that has a memory limit, or "". An allkeys-* one comes first.
	EvictingPolicy string
	// NearlyFull is set if a server may evict at any moment.
	NearlyFull  bool
	EvictedKeys int64
	// Identity changes when a primary restarts or is replaced.
	Identity uint64
	// Memory is the sum of the servers' limits, SmallestMemory the least of them, and Room the least that one has left.
	// All are 0 without a limit.
	Memory, SmallestMemory, Room int64
	// Fragile is set if a server has neither an append-only file nor a replica.
	Fragile bool
	// Replica is set if a server is a replica.
	Replica bool
}

// EvictsAnyKey reports whether a policy is allkeys-*, from which nothing can protect a key.
func (s Servers) EvictsAnyKey() bool { return strings.HasPrefix(s.EvictingPolicy, "allkeys") }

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
			all.add(info)
			if NotAllowed(err) {
				all.PolicyUnknown = true
				return nil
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

// add takes in one server's reply to INFO.
func (s *Servers) add(info string) {
	number := func(field string) int64 {
		value, _ := strconv.ParseInt(infoField(info, field), 10, 64)
		return value
	}
	limit := number("maxmemory")
	used := number("used_memory") - number("mem_not_counted_for_evict")
	if limit > 0 {
		if s.Memory == 0 || limit-used < s.Room {
			s.Room = limit - used
		}
		s.SmallestMemory = min(cmp.Or(s.SmallestMemory, limit), limit)
		s.Memory += limit
	}
	switch policy := infoField(info, "maxmemory_policy"); policy {
	case "":
		s.PolicyUnknown = s.PolicyUnknown || infoField(info, "redis_version") != "" // miniredis has neither
	case "noeviction":
	default:
		s.MayEvict = true
		if infoField(info, "maxmemory") != "0" && !s.EvictsAnyKey() { // a host may have a limit that it does not show
			s.EvictingPolicy = policy
		}
		s.NearlyFull = s.NearlyFull || (limit > 0 && used > limit/4*3)
	}
	s.Identity += xxhash.Sum64String(infoField(info, "run_id"))
	s.Fragile = s.Fragile || (infoField(info, "aof_enabled") == "0" && infoField(info, "connected_slaves") == "0")
	s.EvictedKeys += number("evicted_keys")
	s.Replica = s.Replica || infoField(info, "role") == "slave"
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
