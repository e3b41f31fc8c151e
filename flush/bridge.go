package flush

import (
	"context"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/store"
)

// Bridge shares marks with another service, which has keys of its own. Package bridge describes each method.
type Bridge interface {
	Mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error)
	Due() bool
	TakeIn(ctx context.Context, write func([]buffer.Entry) error) error
	StartOver()
	NoteErasures(erasures store.Erasures)
}

// CatchUp returns once Redis has what the bridge's keys held at the start or
// after the latest outage. Without a bridge it returns at once.
func (f *Flusher) CatchUp(ctx context.Context) error {
	if !f.bridgeBehind.Load() {
		return nil
	}
	return f.withLockForCaller(ctx, func(ctx context.Context) error {
		if !f.bridgeBehind.Load() {
			return nil
		}
		return f.readBridgeLocked(ctx)
	})
}

// readBridgeLocked writes to Redis the users who are new in the bridge's keys.
func (f *Flusher) readBridgeLocked(ctx context.Context) error {
	err := f.writeWhenCurrentLocked(ctx, func() error {
		return f.bridge.TakeIn(ctx, func(entries []buffer.Entry) error { return f.writeLocked(ctx, entries).Err })
	})
	f.health.report(bridging, err)
	if err == nil {
		f.bridgeBehind.Store(false)
	} else if ctx.Err() == nil {
		f.noteBridgeBehindLocked(false)
	}
	return err
}

// noteBridgeBehindLocked makes queries wait until all of the bridge's keys have been read again.
func (f *Flusher) noteBridgeBehindLocked(writesLost bool) {
	wasBehind := f.bridgeBehind.Swap(true)
	if !wasBehind || writesLost {
		f.bridge.StartOver()
	}
}
