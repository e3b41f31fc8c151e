package redistest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit"
)

// Redis is a Server, a SentinelGroup or a ClusterGroup.
type Redis interface {
	// Connect returns a new client, which is closed when the test ends.
	Connect() redis.UniversalClient
}

// Dialer is a Redis whose clients a test makes in its own way.
type Dialer func() redis.UniversalClient

// Connect calls d.
func (d Dialer) Connect() redis.UniversalClient { return d() }

// Connect is Client.
func (s *Server) Connect() redis.UniversalClient { return s.Client() }

// Connect is Client.
func (g *SentinelGroup) Connect() redis.UniversalClient { return g.Client() }

// Connect is Client.
func (c *ClusterGroup) Connect() redis.UniversalClient { return c.Client() }

// EachPrimary calls do for a client's server, or for each primary of its cluster, one at a time.
func EachPrimary(client redis.UniversalClient, do func(*redis.Client) error) error {
	cluster, isCluster := client.(*redis.ClusterClient)
	if !isCluster {
		return do(client.(*redis.Client))
	}
	var mu sync.Mutex
	return cluster.ForEachMaster(context.Background(), func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		return do(node)
	})
}

// Keys returns those that match a pattern, sorted.
func Keys(t testing.TB, client redis.UniversalClient, pattern string) (all []string) {
	t.Helper()
	testkit.Must(t, EachPrimary(client, func(node *redis.Client) error {
		keys, err := node.Keys(context.Background(), pattern).Result()
		all = append(all, keys...)
		return err
	}))
	slices.Sort(all)
	return all
}

// Key is a key and its value, in a form that any server can load, which that of DUMP is not.
// The fixtures of releasetest hold its JSON.
type Key struct {
	Name string
	// TTL is 0 for a key without one.
	TTL    time.Duration     `json:",omitempty"`
	String []byte            `json:",omitempty"`
	Hash   map[string]string `json:",omitempty"`
	Set    []string          `json:",omitempty"`
	Sorted []Scored          `json:",omitempty"`
	// Stream is not nil for a stream, even an empty one. It lacks the consumer groups.
	Stream []redis.XMessage `json:",omitzero"`
}

// Scored is a member of a sorted set, which need not be text.
type Scored struct {
	Member []byte
	Score  float64
}

// Type returns the key's type as Redis names it, or "other".
func (k Key) Type() string {
	switch {
	case k.String != nil:
		return "string"
	case k.Hash != nil:
		return "hash"
	case k.Set != nil:
		return "set"
	case k.Sorted != nil:
		return "zset"
	case k.Stream != nil:
		return "stream"
	}
	return "other"
}

// Dump returns the keys of one server that match a pattern, sorted by name.
func Dump(client *redis.Client, pattern string) ([]Key, error) {
	ctx := context.Background()
	names, err := client.Keys(ctx, pattern).Result()
	if err != nil {
		return nil, err
	}
	slices.Sort(names)

	pipe := client.Pipeline()
	types := make([]*redis.StatusCmd, len(names))
	for i, name := range names {
		types[i] = pipe.Type(ctx, name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}

	values := make([]redis.Cmder, len(names))
	ttls := make([]*redis.DurationCmd, len(names))
	for i, name := range names {
		switch types[i].Val() {
		case "string":
			values[i] = pipe.Get(ctx, name)
		case "hash":
			values[i] = pipe.HGetAll(ctx, name)
		case "set":
			values[i] = pipe.SMembers(ctx, name)
		case "zset":
			values[i] = pipe.ZRangeWithScores(ctx, name, 0, -1)
		case "stream":
			values[i] = pipe.XRange(ctx, name, "-", "+")
		}
		ttls[i] = pipe.PTTL(ctx, name)
	}
	_, _ = pipe.Exec(ctx) // each command keeps its error

	var keys []Key
	for i, name := range names {
		const missing = -2
		if ttls[i].Val() == missing {
			continue // it has expired meanwhile
		}
		if err := ttls[i].Err(); err != nil {
			return nil, err
		}
		if values[i] != nil && values[i].Err() != nil {
			return nil, values[i].Err()
		}
		keys = append(keys, keyOf(name, ttls[i].Val(), values[i]))
	}
	return keys, nil
}

func keyOf(name string, ttl time.Duration, value redis.Cmder) Key {
	key := Key{Name: name}
	if ttl >= 0 {
		key.TTL = max(ttl, time.Millisecond)
	}
	switch reply := value.(type) {
	case *redis.StringCmd:
		key.String = []byte(reply.Val())
	case *redis.MapStringStringCmd:
		key.Hash = reply.Val()
	case *redis.StringSliceCmd:
		key.Set = reply.Val()
	case *redis.XMessageSliceCmd:
		key.Stream = append([]redis.XMessage{}, reply.Val()...)
	case *redis.ZSliceCmd:
		for _, z := range reply.Val() {
			key.Sorted = append(key.Sorted, Scored{Member: []byte(z.Member.(string)), Score: z.Score})
		}
	}
	return key
}

// Load writes keys that Dump has returned.
func Load(client redis.UniversalClient, keys []Key) error {
	ctx := context.Background()
	pipe := client.Pipeline()
	for _, key := range keys {
		switch key.Type() {
		case "hash":
			pipe.HSet(ctx, key.Name, key.Hash)
		case "set":
			pipe.SAdd(ctx, key.Name, key.Set)
		case "zset":
			for _, z := range key.Sorted {
				pipe.ZAdd(ctx, key.Name, redis.Z{Member: z.Member, Score: z.Score})
			}
		case "stream":
			for _, entry := range key.Stream {
				pipe.XAdd(ctx, &redis.XAddArgs{Stream: key.Name, ID: entry.ID, Values: entry.Values})
			}
		default:
			pipe.Set(ctx, key.Name, key.String, 0)
		}
		if key.TTL > 0 {
			pipe.PExpire(ctx, key.Name, key.TTL)
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}
