package flush

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// fakeBridge has one key, of the first minute. It is never due, so only catching up reads it.
type fakeBridge struct {
	mu     sync.Mutex
	minute int64
	users  ident.Users
	unread bool
	err    error
}

func runBridged(t *testing.T, test func(*testing.T, *rig, *fakeBridge)) {
	bridge := &fakeBridge{users: *ident.UsersOf("7"), unread: true}
	runWith(t, Config{Interval: time.Second, Bridge: bridge}, 1<<20, func(t *testing.T, r *rig) {
		bridge.set(func() { bridge.minute = r.began.Unix() })
		test(t, r, bridge)
	})
}

func (b *fakeBridge) set(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (*fakeBridge) Due() bool                   { return false }
func (*fakeBridge) NoteErasures(store.Erasures) {}
func (b *fakeBridge) StartOver()                { b.set(func() { b.unread = true }) }

func (b *fakeBridge) Mirror(_ context.Context, entries []buffer.Entry) ([]buffer.Entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return entries, b.err
	}
	for _, entry := range entries {
		b.users.Or(entry.Users)
	}
	return nil, nil
}

func (b *fakeBridge) TakeIn(_ context.Context, write func([]buffer.Entry) error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil || !b.unread {
		return b.err
	}
	err := write([]buffer.Entry{{Event: ident.DefaultEvent, Minute: b.minute, Users: b.users.Clone()}})
	b.unread = err != nil
	return err
}

func (b *fakeBridge) has(id string) (found bool) {
	b.set(func() { found = b.users.Has(id) })
	return found
}

var errBridge = redisrun.Fail(redisrun.Denied, errors.New("NOPERM"))

func TestCatchUpFailsUntilRedisHasTheBridgesUsers(t *testing.T) {
	runBridged(t, func(t *testing.T, r *rig, bridge *fakeBridge) {
		bridge.set(func() { bridge.err = errBridge })
		if err := r.CatchUp(t.Context()); !errors.Is(err, errBridge) {
			t.Errorf("CatchUp = %v, want the bridge's error", err)
		}
		bridge.set(func() { bridge.err = nil })
		if err := r.CatchUp(t.Context()); err != nil {
			t.Error(err)
		}
		r.wantStored(0, 7)
	})
}

func TestAMarkStaysPendingUntilItIsMirrored(t *testing.T) {
	runBridged(t, func(t *testing.T, r *rig, bridge *fakeBridge) {
		bridge.set(func() { bridge.err = errBridge })
		r.mustMark(1)
		if err := r.Flush(t.Context()); !errors.Is(err, errBridge) || r.Stats().Delivered != 0 {
			t.Errorf("Flush = %v with %d delivered, want the bridge's error and none", err, r.Stats().Delivered)
		}
		bridge.set(func() { bridge.err = nil })
		if err := r.Flush(t.Context()); err != nil || !bridge.has("1") || r.Stats().Delivered != 1 {
			t.Errorf("Flush = %v with %d delivered, want the mark mirrored and counted once", err, r.Stats().Delivered)
		}
	})
}

func TestAMarkThatRedisRefusedIsNotMirrored(t *testing.T) {
	runBridged(t, func(t *testing.T, r *rig, bridge *fakeBridge) {
		r.store.set(func() { r.store.refusal = errors.New("OOM command not allowed") })
		r.mustMark(1)
		if err := r.Flush(t.Context()); err == nil || bridge.has("1") {
			t.Errorf("Flush = %v and mirrored = %t, want an error and false", err, bridge.has("1"))
		}
	})
}

func TestTheBridgeIsReadAgainAfterALoss(t *testing.T) {
	runBridged(t, func(_ *testing.T, r *rig, _ *fakeBridge) {
		r.pass(time.Second)
		r.wantStored(0, 7)
		r.store.set(func() { r.store.lost, r.store.minutes = true, map[int64]*ident.Users{} })
		r.pass(time.Second)
		r.wantStored(0, 7)
	})
}
