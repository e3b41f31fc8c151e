package sidecar

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// failFast tunes the fields that every kind of client has in options of its own
// type. The flusher tries again by itself, so a client should not. The URL's
// dial_timeout and dialer_retries take precedence.
func failFast(dialTimeout *time.Duration, dialAttempts *int, obeysDeadlines *bool) {
	*dialTimeout = cmp.Or(*dialTimeout, 2*time.Second)
	*dialAttempts = cmp.Or(*dialAttempts, 1)
	*obeysDeadlines = true
}

// clusterMapAge bounds how long marks are sent to a primary that hangs, since it sends no redirect.
const clusterMapAge = 2 * time.Second

// openRedis returns a client for cfg. It does not connect.
func openRedis(cfg RedisConfig) (client redis.UniversalClient, closeAll func(), err error) {
	cfg.Mode = cmp.Or(cfg.Mode, singleMode)
	if cfg.URL != "" {
		client, err = newClient(cfg)
		if err != nil {
			return nil, nil, err
		}
		return client, func() { _ = client.Close() }, nil
	}

	if cfg.Mode != singleMode {
		return nil, nil, fmt.Errorf("--redis-mode %s needs --redis, such as %s", cfg.Mode, exampleURLs[cfg.Mode])
	}
	store, err := startEmbedded()
	if err != nil {
		return nil, nil, err
	}
	cfg.URL = store.url
	client, err = newClient(cfg)
	if err != nil {
		store.close()
		return nil, nil, err
	}
	return client, func() {
		_ = client.Close()
		store.close()
	}, nil
}

func newClient(cfg RedisConfig) (redis.UniversalClient, error) {
	if err := cfg.checkURL(); err != nil {
		return nil, err
	}
	switch cfg.Mode {
	case clusterMode:
		return newClusterClient(cfg)
	case sentinelMode:
		return newSentinelClient(cfg)
	}
	options, err := redis.ParseURL(cfg.URL)
	if err != nil {
		return nil, cfg.badURL()
	}
	if err := cfg.loadTLS(options.TLSConfig); err != nil {
		return nil, err
	}
	failFast(&options.DialTimeout, &options.DialerRetries, &options.ContextTimeoutEnabled)
	options.DisableIdentity = true // CLIENT SETINFO is not among the documented permissions
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options), nil
}

var errReplicaReads = errors.New("--redis asks for replicas, which lag and would give low counts; " +
	"remove read_only, replica_only, route_by_latency and route_randomly from it")

func newClusterClient(cfg RedisConfig) (redis.UniversalClient, error) {
	options, err := redis.ParseClusterURL(cfg.URL)
	if err != nil {
		return nil, cfg.badURL()
	}
	if options.ReadOnly || options.RouteByLatency || options.RouteRandomly {
		return nil, errReplicaReads
	}
	if err := cfg.loadTLS(options.TLSConfig); err != nil {
		return nil, err
	}
	failFast(&options.DialTimeout, &options.DialerRetries, &options.ContextTimeoutEnabled)
	options.DisableIdentity = true
	options.ClusterStateReloadInterval = clusterMapAge
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClusterClient(options), nil
}

func newSentinelClient(cfg RedisConfig) (redis.UniversalClient, error) {
	options, err := redis.ParseFailoverURL(cfg.URL)
	if err != nil {
		return nil, cfg.badURL()
	}
	if options.MasterName == "" {
		return nil, fmt.Errorf("--redis lacks master_name, which --redis-mode sentinel needs; use a URL such as %s",
			exampleURLs[sentinelMode])
	}
	if options.ReplicaOnly || options.RouteByLatency || options.RouteRandomly {
		return nil, errReplicaReads
	}
	if err := cfg.loadTLS(options.TLSConfig); err != nil {
		return nil, err
	}
	failFast(&options.DialTimeout, &options.DialerRetries, &options.ContextTimeoutEnabled)
	options.DisableIdentity = true
	return redis.NewFailoverClient(options), nil
}
