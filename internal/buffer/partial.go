package buffer

import (
	"errors"
	"slices"

	"github.com/rollcall/rollcall/internal/fault"
)

// MarkPartly is MarkAll, but passes over the items whose event it cannot take, and calls
// refuse for each. A buffer that is full or closed still takes none.
func (b *Buffer) MarkPartly(batch []Marks, refuse func(item int, err error)) error {
	b.admitted.RLock()
	defer b.admitted.RUnlock()
	events := make([]*Event, len(batch))
	for i := range batch {
		var one [1]*Event
		switch admitted, err := b.admitAll(one[:0], batch[i:i+1]); {
		case err == nil:
			events[i] = admitted[0]
		case errors.Is(err, fault.ErrBufferFull) || errors.Is(err, fault.ErrClosed):
			return err
		default:
			refuse(i, err)
		}
	}
	for i, marks := range batch {
		if events[i] == nil {
			continue
		}
		for ids := range slices.Chunk(marks.IDs, lockRun) {
			events[i].addRun(marks, ids)
		}
	}
	return nil
}
