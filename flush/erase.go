package flush

import (
	"context"

	"github.com/rollcall/rollcall/internal/store"
)

func (t *turn) dropErased(erasures store.Erasures) {
	sealed := t.buffer.SealAndReset()
	if !erasures.Any() {
		return
	}
	t.buffer.Replace(sealed, erasures.Scrub(sealed))
	t.buffer.Retire(erasures.Dropped())
	t.recent.Scrub(erasures.Scrub)
	t.spooler.taint()
	_ = t.spooler.purge() // logged by health, and tried again at the next save
	if t.bridge != nil {
		t.bridge.NoteErasures(erasures)
	}
}

// Sync has the flusher learn now what has happened in Redis, and returns once
// neither the buffer nor the spool holds a user who has been erased.
func (f *flusher) Sync(ctx context.Context) error {
	return f.forCaller(ctx, func(ctx context.Context, t *turn) error {
		if err := t.sync(ctx, true); err != nil {
			return err
		}
		return f.spooler.purge()
	})
}

// EraseNotice identifies the erasures that the buffer has been cleared of.
func (f *flusher) EraseNotice() string { return f.eraseNotice.Load().(string) }
