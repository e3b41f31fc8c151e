package sidecar

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/rollcall/rollcall/internal/redisrun"
)

const expiryInterval = time.Second

// startEmbedded runs a miniredis on loopback whose keys expire in real time.
func startEmbedded() (url string, stop func(), err error) {
	server, password := miniredis.NewMiniRedis(), rand.Text()
	server.RequireAuth(password) // keeps other local users from going around the sidecar's token
	if err := server.Start(); err != nil {
		return "", nil, fmt.Errorf("starting the embedded Redis: %w", err)
	}
	ctx, stopExpiry := context.WithCancel(context.Background())
	var expiry sync.WaitGroup
	expiry.Go(func() { expireKeys(ctx, server) })
	return "redis://:" + password + "@" + server.Addr(), func() {
		stopExpiry()
		expiry.Wait()
		server.Close()
	}, nil
}

// expireKeys passes the time on to miniredis, which has no clock of its own.
func expireKeys(ctx context.Context, server *miniredis.Miniredis) {
	for last := time.Now(); redisrun.Sleep(ctx, expiryInterval); {
		now := time.Now()
		server.FastForward(now.Sub(last))
		last = now
	}
}
