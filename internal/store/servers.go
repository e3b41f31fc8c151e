package store

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/redisrun"
)

var noteEvictionsScript = redisrun.NewScript(lua("note_evictions"))

// serverWatch is what the servers last said of themselves. Queries renew it, so idling costs nothing.
type serverWatch struct {
	mu        sync.Mutex
	said      redisrun.Servers
	freshFor  time.Duration
	asked     time.Time
	evictedAt int64
	logged    map[string]bool
}

// Doubts is why what was read from Redis may not be the truth.
type Doubts struct {
	// EvictedAt is a time after the latest eviction of any key, or 0.
	EvictedAt int64
	// Replica is set if the server is a replica that takes writes.
	Replica bool
}

// Doubts asks the servers unless they have answered lately, and logs each
// worrying setting once. If they cannot be asked, their last answer stands.
func (s *Store) Doubts(ctx context.Context) Doubts {
	w := &s.servers
	w.mu.Lock()
	due, known, couldEvict := time.Since(w.asked) >= w.freshFor, Doubts{w.evictedAt, w.said.Replica}, w.said.EvictingPolicy != ""
	w.mu.Unlock()
	if !due {
		return known
	}
	said, err := s.Servers(ctx)
	if err == nil && said.EvictedKeys > 0 {
		// Under noeviction, a count that is there at first sight is from an earlier use of the server.
		err = s.RunOne(ctx, noteEvictionsScript.Call([]string{s.keys.meta()},
			said.EvictedKeys, s.config.Now().Unix(), couldEvict || said.EvictingPolicy != ""), &known.EvictedAt)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asked = time.Now(); err != nil {
		w.freshFor = time.Second
		return known
	}
	w.said, w.freshFor, w.evictedAt = said, freshness(said), max(w.evictedAt, known.EvictedAt)
	for message, applies := range map[string]bool{
		"Redis may evict rollcall's keys, which would make counts too low: set maxmemory-policy to noeviction":                        said.EvictingPolicy != "",
		"Redis's maxmemory-policy is unknown, because INFO does not tell, so evictions cannot be noticed: make sure it is noeviction": said.Secretive,
		"Redis is a replica, whose data may lag: connect to the primary":                                                              said.Replica,
	} {
		if applies && !w.logged[message] {
			w.logged[message] = true
			s.config.Log.Warn(message, zap.String("maxmemory_policy", said.EvictingPolicy))
		}
	}
	return Doubts{w.evictedAt, said.Replica}
}

// freshness is for how long an answer can stand in for the next.
func freshness(said redisrun.Servers) time.Duration {
	switch {
	case said.NearlyFull:
		return 0
	case said.EvictingPolicy != "" || said.Replica:
		return time.Second
	case said.Secretive: // each refusal is a line in Redis's ACL log
		return time.Hour
	}
	return 10 * time.Second
}
