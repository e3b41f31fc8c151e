// Package store holds every Redis command and key name. A View reads, a
// Writer delivers marks on one process's behalf, and the Store itself does
// the upkeep that any process may do.
package store

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/calendar"
)

// Config is what a Store needs. Every field has been validated.
type Config struct {
	Prefix string
	// Wanted holds the zone and retention that were set. The unset ones are
	// adopted from the namespace.
	Wanted     calendar.Calendar
	MaxNames   int
	MaxEvents  int
	CacheBytes int64
	Now        func() time.Time
}

// Store is one namespace in Redis. It is safe for concurrent use.
type Store struct {
	rdb    redis.UniversalClient
	shards *shards // nil unless rdb is a cluster client
	config Config
	keys   keys
	cache  *pageCache
	known  atomic.Pointer[namespace] // nil until Redis has answered once

	lastAnswer  atomic.Pointer[time.Time]
	packedPages atomic.Uint64
}

// New does no I/O.
func New(rdb redis.UniversalClient, config Config) *Store {
	return &Store{rdb: rdb, shards: shardsOf(rdb), config: config, keys: keys{config.Prefix}, cache: newPageCache(config.CacheBytes)}
}

// LastAnswer is when Redis last ran a whole pipeline, or the zero time.
func (s *Store) LastAnswer() time.Time {
	if at := s.lastAnswer.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// EvictionPolicy returns Redis's maxmemory-policy, or "" if it does not tell.
func (s *Store) EvictionPolicy(ctx context.Context) string {
	info, _ := bounded(ctx, func(ctx context.Context) (string, error) { return s.rdb.Info(ctx, "memory").Result() })
	return infoField(info, "maxmemory_policy")
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
