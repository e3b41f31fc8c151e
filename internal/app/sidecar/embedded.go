package sidecar

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// expiryInterval is how early a key can expire, so it stays well below the shortest TTL, an upload's 30 seconds.
// It is no shorter because miniredis sorts all its keys each time.
const expiryInterval = 15 * time.Second

// embedded is a miniredis on loopback whose keys expire in real time.
type embedded struct {
	server *miniredis.Miniredis
	url    string

	stopExpiry context.CancelFunc
	expiry     sync.WaitGroup
}

func startEmbedded() (*embedded, error) {
	server := miniredis.NewMiniRedis()
	password := rand.Text()
	server.RequireAuth(password) // keeps other local users from going around the sidecar's token
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("starting the embedded store: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	e := &embedded{server: server, url: "redis://:" + password + "@" + server.Addr(), stopExpiry: stop}
	e.expiry.Go(func() { e.keepTime(ctx) })
	return e, nil
}

func (e *embedded) close() {
	e.stopExpiry()
	e.expiry.Wait()
	e.server.Close()
}

// keepTime stands in for the clock that miniredis lacks. Time in which the process was paused
// does not count, or it would be taken from the keys that were written just afterwards.
func (e *embedded) keepTime(ctx context.Context) {
	ticks := time.Tick(expiryInterval)
	for {
		select {
		case <-ticks:
			e.pass(expiryInterval)
		case <-ctx.Done():
			return
		}
	}
}

// pass expires the keys that are due after so much time, and frees what miniredis remembers of deleted keys.
func (e *embedded) pass(elapsed time.Duration) {
	e.server.FastForward(elapsed)

	// miniredis keeps a version of every key that has ever existed, for WATCH, which is never sent to it here.
	// No method empties that private map. Copying the keys to a new server would free it too,
	// but would hold up every request for a time that grows with the store.
	versions := reflect.ValueOf(e.server.DB(0)).Elem().FieldByName("keyVersion")
	e.server.Lock()
	defer e.server.Unlock()
	reflect.NewAt(versions.Type(), versions.Addr().UnsafePointer()).Elem().Set(reflect.MakeMap(versions.Type()))
}
