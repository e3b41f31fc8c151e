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
	"time"

	"github.com/redis/go-redis/v9"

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
