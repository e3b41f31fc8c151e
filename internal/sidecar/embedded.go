package sidecar

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

const expiryInterval = time.Second

// embeddedRedis is a miniredis on loopback whose keys expire in real time.
type embeddedRedis struct {
	server   *miniredis.Miniredis
	password string // keeps other local users from going around the sidecar's token
	stop     chan struct{}
	expiry   sync.WaitGroup
}

func startEmbedded() (*embeddedRedis, error) {
	e := &embeddedRedis{server: miniredis.NewMiniRedis(), password: rand.Text(), stop: make(chan struct{})}
	e.server.RequireAuth(e.password)
	if err := e.server.Start(); err != nil {
		return nil, fmt.Errorf("starting the embedded Redis: %w", err)
	}
	e.expiry.Go(e.expireKeys)
	return e, nil
}

func (e *embeddedRedis) url() string { return "redis://:" + e.password + "@" + e.server.Addr() }

// expireKeys passes the time on to miniredis, which has no clock of its own.
func (e *embeddedRedis) expireKeys() {
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-e.stop:
			return
		case now := <-ticker.C:
			e.server.FastForward(now.Sub(last))
			last = now
		}
	}
}

func (e *embeddedRedis) close() {
	close(e.stop)
	e.expiry.Wait()
	e.server.Close()
}
