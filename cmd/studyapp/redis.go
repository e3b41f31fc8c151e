package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// openRedis connects to url, or to an embedded server when url is empty.
// The client is for rollcall alone. An app's cache would get another, since a
// tracing hook on this one would copy every user ID into the traces.
func openRedis(url string) (rdb *redis.Client, closeRedis func(), err error) {
	if url == "" {
		return openEmbedded()
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		// The parser's error quotes the URL, password included.
		return nil, nil, errors.New("-redis must be a URL such as redis://127.0.0.1:6379")
	}
	rdb = newClient(options)
	return rdb, func() { rdb.Close() }, nil
}

func openEmbedded() (rdb *redis.Client, closeRedis func(), err error) {
	server, err := miniredis.Run()
	if err != nil {
		return nil, nil, err
	}
	// miniredis expires keys only when told that time has passed.
	ctx, stopClock := context.WithCancel(context.Background())
	var clock sync.WaitGroup
	clock.Go(func() {
		for ticks := time.Tick(time.Minute); ; {
			select {
			case <-ticks:
				server.FastForward(time.Minute)
			case <-ctx.Done():
				return
			}
		}
	})

	rdb = newClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() {
		stopClock()
		clock.Wait()
		rdb.Close()
		server.Close()
	}, nil
}

func newClient(options *redis.Options) *redis.Client {
	options.ContextTimeoutEnabled = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options)
}
