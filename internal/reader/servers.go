package reader

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var noteEvictionsScript = redisrun.NewScript(store.Lua(luaFiles, "note_evictions"))

// serverWatch is what the servers last said of themselves. Queries renew it, so idling costs nothing.
type serverWatch struct {
	mu        sync.Mutex
	said      redisrun.Servers
	freshFor  time.Duration
	asked     time.Time
	evictedAt int64
	logged    map[string]bool
}

// Doubts asks the servers unless they have answered lately, and logs each
// worrying setting once. If they cannot be asked, their last answer stands.
func (r *Reader) Doubts(ctx context.Context) store.Doubts {
	w := &r.servers
	w.mu.Lock()
	due, known, couldEvict := time.Since(w.asked) >= w.freshFor, store.Doubts{EvictedAt: w.evictedAt, Replica: w.said.Replica}, w.said.EvictingPolicy != ""
	w.mu.Unlock()
	if !due {
		return known
	}
	said, err := r.Servers(ctx)
	if err == nil && said.EvictedKeys > 0 {
		// Under noeviction, a count that is there at first sight is from an earlier use of the server.
		err = r.RunOne(ctx, noteEvictionsScript.Call([]string{r.Keys.Meta()},
			said.EvictedKeys, r.Now().Unix(), couldEvict || said.EvictingPolicy != ""), &known.EvictedAt)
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
		"Redis's maxmemory-policy is unknown, because INFO does not tell, so evictions cannot be noticed: make sure it is noeviction": said.PolicyUnknown,
		"Redis is a replica, whose data may lag: connect to the primary":                                                              said.Replica,
	} {
		if applies && !w.logged[message] {
			w.logged[message] = true
			r.Log.Warn(message, zap.String("maxmemory_policy", said.EvictingPolicy))
		}
	}
	return store.Doubts{EvictedAt: w.evictedAt, Replica: said.Replica}
}

// freshness is for how long an answer can stand in for the next.
func freshness(said redisrun.Servers) time.Duration {
	switch {
	case said.NearlyFull:
		return 0
	case said.EvictingPolicy != "" || said.Replica:
		return time.Second
	case said.PolicyUnknown: // each refusal is a line in Redis's ACL log
		return time.Hour
	}
	return 10 * time.Second
}
