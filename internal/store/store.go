// Package store holds every Redis command and key name. A View reads, a
// Writer delivers marks on one process's behalf, and the Store itself does
// the upkeep that any process may do.
package store

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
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
	Log        *zap.Logger // may be nil
}

// Store is one namespace in Redis. It is safe for concurrent use.
type Store struct {
	*redisrun.Runner
	config Config
	keys   keys
	cache  *pageCache
	known  atomic.Pointer[namespace] // nil until Redis has answered once

	witness     witness
	rebuilding  *semaphore.Weighted // guards lastRebuild
	lastRebuild struct {
		event      string
		holdsUntil time.Time
	}
	servers    serverWatch
	someEvents atomic.Pointer[eventSample]

	sweeps      *semaphore.Weighted
	packedPages atomic.Uint64
}

// New does no I/O.
func New(rdb redis.UniversalClient, config Config) *Store {
	config.Log = cmp.Or(config.Log, zap.NewNop())
	return &Store{
		Runner: redisrun.New(rdb, config.Log, cureFor), config: config, keys: keys{config.Prefix}, cache: newPageCache(config.CacheBytes),
		servers:    serverWatch{logged: map[string]bool{}},
		rebuilding: semaphore.NewWeighted(1), sweeps: semaphore.NewWeighted(maxSweeps),
	}
}
