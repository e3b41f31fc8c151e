package redistest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
)

// FakeTime lets a test under testing/synctest use real servers. Its clients do
// their I/O outside the bubble while the fake clock stands still. Only the
// product's own waits then take time, however busy the machine is.
type FakeTime struct {
	t       *testing.T
	outside chan func()
	ended   chan struct{} // when Run's test returns
	trouble atomic.Pointer[trouble]
}

// trouble fails the commands that it matches, at once or after a hang.
type trouble struct {
	matches func(redis.Cmder) bool
	hangs   bool
	err     error
}

// UnderFakeTime adapts clients, which must not have been used yet.
func UnderFakeTime(t *testing.T, clients ...redis.UniversalClient) *FakeTime {
	f := &FakeTime{t: t, outside: make(chan func())}
	stop := make(chan struct{})
	t.Cleanup(func() { close(stop) })
	go func() {
		for {
			select {
			case work := <-f.outside:
				go work()
			case <-stop:
				return
			}
		}
	}()
	for _, client := range clients {
		client.AddHook(hook(f.send))
		if cluster, is := client.(*redis.ClusterClient); is { // which asks nodes for its map directly
			cluster.OnNewNode(func(node *redis.Client) { node.AddHook(hook(f.send)) })
			// The nodes' clients must be made outside the bubble.
			if err := cluster.Ping(t.Context()).Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
	return f
}

// Run runs test in a bubble. It must leave servers alone, except through the adapted clients.
func (f *FakeTime) Run(test func(t *testing.T)) {
	synctest.Test(f.t, func(t *testing.T) {
		f.ended = make(chan struct{})
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for the clients' own goroutines to end
		defer close(f.ended)
		defer f.Heal()
		test(t)
	})
}

// Hang makes each round trip with a matching command wait until the test ends,
// as with a client that has no timeouts. Nil matches all.
func (f *FakeTime) Hang(matches func(redis.Cmder) bool) {
	f.trouble.Store(&trouble{matches, true, errors.New("connection reset")})
}

// Refuse fails every round trip, as a server that is down does.
func (f *FakeTime) Refuse() { f.trouble.Store(&trouble{err: syscall.ECONNREFUSED}) }

// Heal lets new round trips through again.
func (f *FakeTime) Heal() { f.trouble.Store(nil) }

type outsideKey struct{}

func (f *FakeTime) send(ctx context.Context, cmds []redis.Cmder, next func(context.Context) error) (err error) {
	if ctx.Value(outsideKey{}) != nil { // a handshake, or a node's share of a pipeline
		return next(ctx)
	}
	if trouble := f.trouble.Load(); trouble != nil && (trouble.matches == nil || slices.ContainsFunc(cmds, trouble.matches)) {
		if trouble.hangs {
			<-f.ended
		}
		for _, cmd := range cmds {
			cmd.SetErr(trouble.err)
		}
		return trouble.err
	}
	// A channel made here could not be used outside. And waiting for a mutex keeps the fake clock still.
	var busy sync.Mutex
	busy.Lock()
	f.outside <- func() {
		defer busy.Unlock()
		err = next(context.WithValue(context.WithoutCancel(ctx), outsideKey{}, true))
	}
	busy.Lock()
	defer busy.Unlock()
	return err
}
