package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

func newClient(redisURL string) (*redis.Client, error) {
	options, err := redis.ParseURL(redisURL)
	// The parser's errors quote the password, and an unescaped "#" turns its start into the address.
	if err != nil || strings.Contains(redisURL, "#") {
		return nil, errors.New("--redis is not a valid Redis URL (not shown, as it may hold a password); " +
			"use redis://HOST:PORT/DB, rediss://... or unix:///PATH, and percent-encode the password")
	}
	options.PoolSize = 256 // so that no peer queues for a connection
	options.ReadTimeout = time.Minute
	options.ContextTimeoutEnabled = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options), nil
}

// redisWork is what the whole server has done, for any client.
type redisWork struct {
	cpuSeconds float64
	commands   float64 // with those inside scripts
	bytes      float64 // in and out
	sent       float64 // bytes out
}

func (r *rig) redisWork(ctx context.Context) (redisWork, error) {
	info := r.rdb.InfoMap(ctx)
	err := info.Err()
	read := func(section, field string) float64 {
		value, parseErr := strconv.ParseFloat(info.Item(section, field), 64)
		if err == nil && parseErr != nil {
			err = fmt.Errorf("the server's INFO has no %s: give --redis a server that reports it", field)
		}
		return value
	}
	work := redisWork{
		cpuSeconds: read("CPU", "used_cpu_sys") + read("CPU", "used_cpu_user"),
		commands:   read("Stats", "total_commands_processed"),
		bytes:      read("Stats", "total_net_input_bytes") + read("Stats", "total_net_output_bytes"),
		sent:       read("Stats", "total_net_output_bytes"),
	}
	return work, err
}

func (w redisWork) since(earlier redisWork) redisWork {
	return redisWork{w.cpuSeconds - earlier.cpuSeconds, w.commands - earlier.commands, w.bytes - earlier.bytes, w.sent - earlier.sent}
}

func (r *rig) keys(ctx context.Context, pattern string) ([]string, error) {
	scan := r.rdb.Scan(ctx, 0, pattern, 1000).Iterator()
	keys := slices.Compact(slices.Sorted(scan.Vals(ctx))) // SCAN may repeat a key
	return keys, scan.Err()
}

// keysPerTrip keeps a namespace of many small keys from making one huge request.
const keysPerTrip = 10_000

func (r *rig) removeKeys(ctx context.Context, pattern string) error {
	keys, err := r.keys(ctx, pattern)
	if err != nil {
		return err
	}
	return r.remove(ctx, keys)
}

func (r *rig) remove(ctx context.Context, keys []string) error {
	for some := range slices.Chunk(keys, keysPerTrip) {
		// Not UNLINK, whose background work would be billed to the next contender.
		if err := r.rdb.Del(ctx, some...).Err(); err != nil {
			return err
		}
	}
	return nil
}

// askEachKey returns the number that a command gives for each key that matches, or 0 for a nil reply.
func (r *rig) askEachKey(ctx context.Context, pattern string, command func(key string) []any) (map[string]int64, error) {
	keys, err := r.keys(ctx, pattern)
	if err != nil {
		return nil, err
	}
	numbers := make(map[string]int64, len(keys))
	for some := range slices.Chunk(keys, keysPerTrip) {
		pipe := r.rdb.Pipeline()
		replies := mapSlice(some, func(key string) *redis.Cmd { return pipe.Do(ctx, command(key)...) })
		_, _ = pipe.Exec(ctx) // each reply has its error
		for i, reply := range replies {
			if numbers[some[i]], err = reply.Int64(); err != nil && !errors.Is(err, redis.Nil) {
				return nil, err
			}
		}
	}
	return numbers, nil
}

// memoryOf adds up the keys that match, which is right on a shared server too.
func (r *rig) memoryOf(ctx context.Context, pattern string) (total float64, err error) {
	sizes, err := r.askEachKey(ctx, pattern, func(key string) []any { return []any{"MEMORY", "USAGE", key, "SAMPLES", 0} })
	for _, bytes := range sizes {
		total += float64(bytes)
	}
	return total, err
}
