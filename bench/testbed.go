package main

import (
	"context"
	"crypto/rand"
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

// testbed is the Redis server and the folders of one run. Every key of the run starts with its prefix.
type testbed struct {
	rdb      *redis.Client
	redisURL string // may hold a password, so it goes only down a child's pipe
	prefix   string
	machine  machine

	ownServer *redisproc.Process // nil with --redis
	tempDir   string
	outDir    string
	stderr    io.Writer
	began     time.Time
}

// machine is where the figures were measured.
type machine struct {
	Go          string `json:"go"`
	Platform    string `json:"platform"`
	Cores       int    `json:"cores"`
	Redis       string `json:"redis"`
	SharedRedis bool   `json:"shared_redis"`
}

func (m machine) String() string {
	return fmt.Sprintf("%s, %s, %d cores, Redis %s", m.Go, m.Platform, m.Cores, m.Redis)
}

// openTestbed connects to redisURL, or starts a server if that is empty.
func openTestbed(ctx context.Context, redisURL, outDir string, stderr io.Writer) (*testbed, error) {
	if err := os.MkdirAll(outDir, 0o755); err != nil {
		return nil, fmt.Errorf("--out %q: %w; name a folder that you can write to", outDir, err)
	}
	tempDir, err := os.MkdirTemp("", "rollcall-bench")
	if err != nil {
		return nil, err
	}
	bed := &testbed{
		redisURL: redisURL,
		prefix:   "rollcall-bench-" + rand.Text()[:10],
		tempDir:  tempDir,
		outDir:   outDir,
		stderr:   stderr,
		began:    time.Now(),
	}
	if err := bed.connect(ctx); err != nil {
		return nil, errors.Join(err, bed.release())
	}
	bed.progress("keys start with %s", bed.prefix)
	return bed, nil
}

func (bed *testbed) connect(ctx context.Context) (err error) {
	if bed.redisURL == "" {
		bed.ownServer, err = redisproc.Start(bed.tempDir)
		if err != nil {
			return fmt.Errorf("%w; install redis-server, or name a server with --redis", err)
		}
		bed.redisURL = "redis://" + bed.ownServer.Addr()
	}
	bed.rdb, err = newClient(bed.redisURL)
	if err != nil {
		return err
	}
	address := bed.rdb.Options().Addr
	info := bed.rdb.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return fmt.Errorf("asking the Redis at %s for INFO: %w; check --redis", address, err)
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		return fmt.Errorf("the Redis at %s is part of a cluster, where the peers' BITOP cannot run: "+
			"give --redis a single server", address)
	}
	bed.machine = machine{
		Go:          runtime.Version(),
		Platform:    runtime.GOOS + "/" + runtime.GOARCH,
		Cores:       runtime.NumCPU(),
		Redis:       info.Item("Server", "redis_version"),
		SharedRedis: bed.ownServer == nil,
	}
	return nil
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

// close removes the run's keys, even after an interrupt.
func (bed *testbed) close(ctx context.Context) error {
	var err error
	if bed.ownServer == nil {
		err = bed.removeKeys(context.WithoutCancel(ctx), bed.prefix)
	}
	if err != nil {
		err = fmt.Errorf("%w; delete the keys that start with %s yourself", err, bed.prefix)
	}
	return errors.Join(err, bed.release())
}

func (bed *testbed) release() error {
	var err error
	if bed.rdb != nil {
		err = bed.rdb.Close()
	}
	if bed.ownServer != nil {
		err = errors.Join(err, bed.ownServer.Kill())
	}
	return errors.Join(err, os.RemoveAll(bed.tempDir))
}

func (bed *testbed) progress(format string, args ...any) {
	fmt.Fprintf(bed.stderr, "[%4.0fs] %s\n", time.Since(bed.began).Seconds(), fmt.Sprintf(format, args...))
}

// save writes a file into the folder of --out.
func (bed *testbed) save(name string, content []byte) error {
	path := filepath.Join(bed.outDir, name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	bed.progress("wrote %s", path)
	return nil
}

// redisWork is what the whole server has done, for any client.
type redisWork struct {
	cpuSeconds float64
	commands   float64 // with those inside scripts
	bytes      float64 // in and out
}

func (w redisWork) since(earlier redisWork) redisWork {
	return redisWork{w.cpuSeconds - earlier.cpuSeconds, w.commands - earlier.commands, w.bytes - earlier.bytes}
}

func (bed *testbed) redisWork(ctx context.Context) (redisWork, error) {
	info := bed.rdb.InfoMap(ctx)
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
	}
	return work, err
}

// namespace returns the start of the keys of one contender.
func (bed *testbed) namespace(label string) string { return bed.prefix + ":" + label }

// inBatches calls visit with the keys of a namespace, few enough at a time for one round trip.
func (bed *testbed) inBatches(ctx context.Context, namespace string, visit func(keys []string) error) error {
	scan := bed.rdb.Scan(ctx, 0, namespace+":*", 1000).Iterator()
	keys := slices.Compact(slices.Sorted(scan.Vals(ctx))) // SCAN may repeat a key
	if err := scan.Err(); err != nil {
		return err
	}
	for batch := range slices.Chunk(keys, 10_000) {
		if err := visit(batch); err != nil {
			return err
		}
	}
	return nil
}

func (bed *testbed) removeKeys(ctx context.Context, namespace string) error {
	// Not UNLINK, whose background work would be billed to the next contender.
	return bed.inBatches(ctx, namespace, func(keys []string) error { return bed.rdb.Del(ctx, keys...).Err() })
}

// memoryOf adds up the bytes of a namespace's keys, which is right on a shared server too.
func (bed *testbed) memoryOf(ctx context.Context, namespace string) (float64, error) {
	var total float64
	err := bed.inBatches(ctx, namespace, func(keys []string) error {
		pipe := bed.rdb.Pipeline()
		sizes := mapSlice(keys, func(key string) *redis.IntCmd { return pipe.MemoryUsage(ctx, key, 0) })
		_, _ = pipe.Exec(ctx) // each reply has its error
		for _, size := range sizes {
			if err := size.Err(); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			total += float64(size.Val())
		}
		return nil
	})
	return total, err
}
