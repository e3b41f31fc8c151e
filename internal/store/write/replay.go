package write

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/store"
)

const checkpointSpacing = 10 * time.Second

// replayWindow knows which of a lane's writes the process could still send again, by their receipts.
// Losing those is mended unseen. Losing any earlier one is a loss that answers must warn of.
type replayWindow struct {
	// beyond is the highest receipt of a write that cannot be sent again: a
	// back-fill, or one older than store.ReplayWindow.
	beyond      int64
	checkpoints []checkpoint // within store.ReplayWindow, oldest first
	confirmed   time.Time    // when Redis last showed the receipt
}

type checkpoint struct {
	at      time.Time
	receipt int64
}

// confirm notes that Redis has every write up to the receipt.
func (r *replayWindow) confirm(receipt int64, now time.Time) {
	for len(r.checkpoints) > 0 && now.Sub(r.checkpoints[0].at) > store.ReplayWindow {
		r.beyond = max(r.beyond, r.checkpoints[0].receipt)
		r.checkpoints = r.checkpoints[1:]
	}
	if n := len(r.checkpoints); n == 0 || now.Sub(r.checkpoints[n-1].at) >= checkpointSpacing {
		r.checkpoints = append(r.checkpoints, checkpoint{now, receipt})
	}
	r.confirmed = now
}

// noteBackfill follows the write of a back-fill, which is not kept for sending again.
func (r *replayWindow) noteBackfill(receipt int64, now time.Time) {
	r.confirm(receipt, now)
	r.beyond = receipt
}

// exceeded reports whether Redis, which shows this receipt, has lost more than can be sent again.
func (r *replayWindow) exceeded(receipt int64, now time.Time) bool {
	mayHaveExpired := receipt == 0 && now.Sub(r.confirmed) > store.ReceiptTTL/2
	return receipt < r.beyond && !mayHaveExpired
}

// checkRemovals notices erases and drops that a return to a snapshot has undone. Nobody can make them again,
// since no process keeps an erased ID. A failover is no such case: a removal
// is confirmed only once a replica has it.
func (w *Writer) checkRemovals(found store.Metadata) {
	removals := found.Meta.Removals
	if found.Meta.Epoch == w.found.Meta.Epoch && removals < w.removals {
		w.unrecordedLoss = w.store.Now().Unix()
		w.store.Log.Error("Redis has gone back to a snapshot from before the latest erases or drops, which are undone: "+
			"make them again, and set appendonly to yes",
			zap.Int64("undone", w.removals-removals))
	}
	w.removals = 0
	if w.store.IsFragile() {
		w.removals = removals
	}
}

// recordLoss puts a loss that the writer has found into the meta.
func (w *Writer) recordLoss(ctx context.Context) error {
	if w.unrecordedLoss == 0 {
		return nil
	}
	err := w.store.NoteLoss(ctx, w.found.Meta.Epoch, w.unrecordedLoss)
	if err == nil {
		w.unrecordedLoss = 0
	}
	return err
}

// LimitReplayWindow tells the writer that marks delivered this long ago, or earlier,
// can no longer be sent again.
func (w *Writer) LimitReplayWindow(age time.Duration) {
	since := w.store.Now().Add(-age)
	for lane := range w.lanes {
		memory := &w.lanes[lane]
		receipt := memory.session.Receipt
		for _, point := range slices.Backward(memory.replay.checkpoints) {
			if point.at.After(since.Add(checkpointSpacing)) {
				receipt = point.receipt
			}
		}
		memory.replay.beyond = max(memory.replay.beyond, receipt)
	}
}
