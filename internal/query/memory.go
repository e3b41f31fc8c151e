package query

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// The memory of all running queries, apart from their round trips, which
// redisrun bounds. Small queries have a share of their own, so that a badge
// never waits behind a retention table.
const (
	smallQueriesBytes = 32 << 20
	largeQueriesBytes = 96 << 20
	maxSmallBytes     = 8 << 20
)

// PageBytes is the memory that one page's users take at most.
const PageBytes = 128 << 10

// What every query holds: in any case, for each source, and for each ID.
const (
	baseBytes   = 2 * PageBytes
	sourceBytes = 400
	idBytes     = 400
)

// neededBytes estimates the memory that a reading will hold.
func (r *Reading) neededBytes(sources []store.Source, pending []buffer.Entry, scope Scope) int64 {
	bytes := baseBytes + scope.Bytes + r.masksBytes(scope) + 2*buffer.Weigh(pending).Bytes
	bytes += int64(len(sources)*sourceBytes + len(scope.IDs)*idBytes)
	if scope.keepsPages {
		bytes += int64(len(r.Pages(sources))) * PageBytes
	}
	return bytes
}

// reserveMemory waits until the attempt fits beside the running ones, or, if it needs more than
// there is, until it is alone. An earlier reservation is given back first, so that it never waits for itself.
func (a *Attempt) reserveMemory(ctx context.Context, bytes int64) error {
	a.releaseMemory()
	from := a.engine.smallQueries
	if bytes > maxSmallBytes {
		from = a.engine.largeQueries
		bytes = min(bytes, largeQueriesBytes)
	}
	if err := a.engine.store.Redis.Acquire(ctx, from, bytes); err != nil {
		return err
	}
	a.reservedFrom = from
	a.reservedBytes = bytes
	return nil
}

// reserveMore is for a question that learns its size only from the registry.
func (r *Reading) reserveMore(ctx context.Context, bytes int) error {
	return r.attempt.reserveMemory(ctx, r.attempt.reservedBytes+int64(bytes))
}

func (a *Attempt) releaseMemory() {
	if a.reservedFrom != nil {
		a.reservedFrom.Release(a.reservedBytes)
		a.reservedFrom = nil
	}
}

// HeapBytes estimates the memory of some bitmaps.
func HeapBytes(bitmaps ...*roaring.Bitmap) int {
	bytes := 0
	for _, users := range bitmaps {
		bytes += int(ident.BitmapHeapBytes(users))
	}
	return bytes
}
