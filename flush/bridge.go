package flush

import (
	"context"

	"github.com/rollcall/rollcall/internal/buffer"
)

// CatchUp returns once Redis has what the bridge's keys held at the start or
// after the latest outage. Without a bridge it returns at once.
func (f *flusher) CatchUp(ctx context.Context) error {
	if !f.bridgeBehind.Load() {
		return nil
	}
	return f.forCaller(ctx, func(ctx context.Context, t *turn) error {
		if !f.bridgeBehind.Load() {
			return nil
		}
		return t.takeIn(ctx)
	})
}

func (t *turn) takeIn(ctx context.Context) error {
	err := t.untilCurrent(ctx, func() error {
		return t.bridge.TakeIn(ctx, func(entries []buffer.Entry) error { return t.write(ctx, entries).Err })
	})
	if t.health.report(bridging, err); err == nil {
		t.bridgeBehind.Store(false)
	} else if ctx.Err() == nil {
		t.fallBehind(false)
	}
	return err
}

// fallBehind makes queries wait until all of the bridge's keys have been read again.
func (t *turn) fallBehind(writesLost bool) {
	if wasBehind := t.bridgeBehind.Swap(true); !wasBehind || writesLost {
		t.bridge.StartOver()
	}
}
