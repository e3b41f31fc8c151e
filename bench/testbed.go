package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rollcall/rollcall/internal/testkit/redisproc"
)

// rig is what the suites of one run share.
type rig struct {
	rdb      *redis.Client
	redisURL string // may hold a password, so it goes only down a child's pipe
	prefix   string
	setting  setting

	ownServer *redisproc.Process // nil with --redis
	tempDir   string
	outDir    string
	stderr    io.Writer
	began     time.Time
}

// setting is where the figures were measured.
type setting struct {
	Go          string `json:"go"`
	Platform    string `json:"platform"`
	Cores       int    `json:"cores"`
	Redis       string `json:"redis"`
	SharedRedis bool   `json:"shared_redis"`
}

// openRig connects to redisURL, or starts a server if that is empty.
func openRig(ctx context.Context, redisURL, outDir string, stderr io.Writer) (*rig, error) {
	r := &rig{redisURL: redisURL, prefix: "rollcall-bench-" + rand.Text()[:10], outDir: outDir, stderr: stderr, began: time.Now()}
	if err := r.connect(ctx); err != nil {
		return nil, errors.Join(err, r.release())
	}
	r.progress("keys start with %s", r.prefix)
	return r, nil
}

func (r *rig) connect(ctx context.Context) (err error) {
	if r.tempDir, err = os.MkdirTemp("", "rollcall-bench"); err != nil {
		return err
	}
	if r.redisURL == "" {
		if r.ownServer, err = redisproc.Start(r.tempDir); err != nil {
			return fmt.Errorf("%w; install redis-server, or name a server with --redis", err)
		}
		r.redisURL = "redis://" + r.ownServer.Addr()
	}
	if r.rdb, err = newClient(r.redisURL); err != nil {
		return err
	}
	info := r.rdb.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return fmt.Errorf("asking the Redis at %s for INFO: %w; check --redis", r.rdb.Options().Addr, err)
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		return fmt.Errorf("the Redis at %s is part of a cluster, where the peers' BITOP cannot run: give --redis a single server", r.rdb.Options().Addr)
	}
	r.setting = setting{
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.NumCPU(),
		Redis: info.Item("Server", "redis_version"), SharedRedis: r.ownServer == nil,
	}
	return nil
}

// close removes the run's keys, even after an interrupt.
func (r *rig) close(ctx context.Context) error {
	var err error
	if r.ownServer == nil {
		if err = r.removeKeys(context.WithoutCancel(ctx), r.prefix+":*"); err != nil {
			err = fmt.Errorf("%w; delete the keys that start with %s yourself", err, r.prefix)
		}
	}
	return errors.Join(err, r.release())
}

func (r *rig) release() error {
	var err error
	if r.rdb != nil {
		err = r.rdb.Close()
	}
	if r.ownServer != nil {
		err = errors.Join(err, r.ownServer.Kill())
	}
	return errors.Join(err, os.RemoveAll(r.tempDir))
}

// namespace starts the keys of one contender.
func (r *rig) namespace(label string) string { return r.prefix + ":" + label }

func (r *rig) progress(format string, args ...any) {
	fmt.Fprintf(r.stderr, "[%4.0fs] %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *rig) save(name string, content []byte) error {
	path := filepath.Join(r.outDir, name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	r.progress("wrote %s", path)
	return nil
}

func (r *rig) saveJSON(name string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return r.save(name, append(content, '\n'))
}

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
